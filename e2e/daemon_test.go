package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/rdcd/rdcd/internal/testenv"
)

func TestANodeWithNothingOnItIsServed(t *testing.T) {
	t.Parallel()
	d := start(t)
	d.awaitMetric(1, "rdcd_source_state", "source", "amdgpu", "state", "not_installed")
	d.awaitMetric(1, "rdcd_source_state", "source", "profiler", "state", "not_installed")
	if _, err := d.get("/healthz"); err != nil {
		t.Error(err)
	}
	if text, _ := d.get("/metrics"); strings.Contains(text, "rdcd_gpu_") {
		t.Errorf("a node with no GPU has GPU series:\n%s", text)
	}
	if code := d.stop(syscall.SIGTERM); code != 0 || strings.Contains(d.log.String(), "\terror\t") {
		t.Errorf("exit status %d, or an error in the log", code)
	}
}

func TestTheDemoMovesAndIsLabelledAsSimulated(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo", "--fields", "default,profiler", "--interval", "100ms")
	d.awaitMetric(0, "rdcd_gpu_profiler_occupancy_ratio", "gpu", "7")
	first := d.scrape()
	for _, s := range first {
		if strings.HasPrefix(s.Name, "rdcd_gpu_") && s.Labels["simulated"] != "true" {
			t.Errorf("%v is not labelled as simulated", s)
		}
	}
	if n := len(first.Find("rdcd_gpu_power_watts")); n != 8 {
		t.Fatalf("%d GPUs have power", n)
	}
	before := first.Find("rdcd_gpu_energy_joules_total", "gpu", "0")[0].Value
	d.eventually(func() error {
		if now := d.scrape().Find("rdcd_gpu_energy_joules_total", "gpu", "0")[0].Value; now <= before {
			return fmt.Errorf("energy went from %v to %v", before, now)
		}
		return nil
	})
}

func TestSIGTERMExitsCleanlyPastAClientThatNeverFinishes(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo", "--fields", "all")
	for _, address := range []string{d.metrics, d.grpc} {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprint(conn, "GET /met")
	}
	if code := d.stop(syscall.SIGTERM); code != 0 {
		t.Errorf("exit status %d", code)
	}
	if _, err := os.Stat(d.socket); err == nil {
		t.Error("the socket is left behind")
	}
}

func TestPromtoolHasNothingToSay(t *testing.T) {
	t.Parallel()
	promtool := exec.Command(testenv.Program(t, "promtool"), "check", "metrics")
	d := start(t, "--demo", "--fields", "all")
	d.awaitMetric(0, "rdcd_gpu_profiler_occupancy_ratio", "gpu", "7")
	text, _ := d.get("/metrics")
	promtool.Stdin = strings.NewReader(text)
	if out, err := promtool.CombinedOutput(); err != nil || len(out) > 0 {
		t.Errorf("%v: %s", err, out)
	}
}

func TestPrometheusScrapesTheDemoAndAnswersAQuery(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "prometheus")
	d := start(t, "--demo")
	p := startPrometheus(t, d.metrics)
	d.eventually(func() error {
		answer, err := p.query(`sum(rdcd_gpu_power_cap_watts * on(gpu) group_left rdcd_gpu_info{architecture="gfx942"})`)
		if err == nil && (len(answer) != 1 || answer[0] != "6000") {
			err = fmt.Errorf("the eight caps of 750 W add up to %v", answer)
		}
		return err
	})
}

func TestMetricsCanNeedTLSAndAPassword(t *testing.T) {
	t.Parallel()
	// The standard library's test server lends its certificate for 127.0.0.1.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	pair := lender.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	hash, err := bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, content := range map[string][]byte{
		"cert.pem": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}),
		"key.pem":  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		"web.yaml": fmt.Appendf(nil, "tls_server_config: {cert_file: cert.pem, key_file: key.pem}\nbasic_auth_users: {prometheus: %q}\n", hash),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	d := launch(t, nil, "--web-config-file", filepath.Join(dir, "web.yaml"))
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	for password, admitted := range map[string]bool{"right": true, "wrong": false} {
		address := url.URL{Scheme: "https", User: url.UserPassword("prometheus", password), Host: d.metrics, Path: "/metrics"}
		if _, err := httpGet(client, address.String()); (err == nil) != admitted {
			t.Errorf("with the %s password: %v", password, err)
		}
	}
	if _, err := d.get("/metrics"); err == nil {
		t.Error("plain HTTP was served")
	}
}
