package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

// prometheus is a real Prometheus server.
type prometheus struct{ address string }

// freeAddress returns a loopback address for a program that cannot bind port 0.
func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// startPrometheus scrapes a target every second until the test ends.
func startPrometheus(t *testing.T, target string) prometheus {
	t.Helper()
	dir, p := t.TempDir(), prometheus{freeAddress(t)}
	config := filepath.Join(dir, "prometheus.yaml")
	content := fmt.Appendf(nil, "scrape_configs: [{job_name: rdcd, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", target)
	if err := os.WriteFile(config, content, 0o600); err != nil {
		t.Fatal(err)
	}
	var log syncBuffer
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "prometheus"),
		"--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", p.address)
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait()
		if t.Failed() { // the test's context has killed it
			t.Log(log.String())
		}
	})
	return p
}

// query returns the values of an instant query.
func (p prometheus) query(expression string) ([]string, error) {
	body, err := httpGet(httpClient, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(expression))
	if err != nil {
		return nil, err
	}
	var reply struct {
		Data struct {
			Result []struct{ Value [2]json.RawMessage }
		}
	}
	err = json.Unmarshal([]byte(body), &reply)
	var values []string
	for _, series := range reply.Data.Result {
		values = append(values, strings.Trim(string(series.Value[1]), `"`))
	}
	return values, err
}
