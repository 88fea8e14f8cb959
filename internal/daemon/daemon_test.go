package daemon

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/server/metrics/metricstest"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

func loadFlags(args ...string) (config.Config, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.Register(flags)
	if err := flags.Parse(append(args, "--cert-dir=")); err != nil {
		return config.Config{}, err
	}
	return config.Load(flags, nil)
}

func mustLoad(t *testing.T, args ...string) config.Config {
	t.Helper()
	cfg, err := loadFlags(args...)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

// assembleDemo returns a daemon that has all its parts, but neither listens nor runs.
func assembleDemo(t *testing.T, args ...string) *daemon {
	t.Helper()
	cfg := mustLoad(t, append(args, "--demo")...)
	d := &daemon{given: cfg, cfg: cfg, level: zap.NewAtomicLevel(), log: zap.NewNop(), store: state.Open("", zap.NewNop())}
	if err := d.assemble(); err != nil {
		t.Fatal(err)
	}
	return d
}

func (d *daemon) reloadWith(args ...string) error {
	d.load = func() (config.Config, error) { return loadFlags(append(args, "--demo")...) }
	return d.reload()
}

func get(h http.Handler) string {
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	return response.Body.String()
}

func TestReloadThatFailsChangesNothing(t *testing.T) {
	d := assembleDemo(t, "--labels=rack=old", "--node-name=old-node")
	watches := d.engine.Stats().Watches
	next := []string{"--labels=rack=new", "--node-name=new-node", "--interval=5s", "--log-level=debug"}
	want := func(rack string, refusals int, debug bool) {
		t.Helper()
		scrape := metricstest.Parse(t, get(d.metrics.Handler()))
		if err := scrape.Check(1, "rdcd_build_info", "rack", rack); err != nil {
			t.Error(err)
		}
		if got := scrape.Find("rdcd_finding", "code", codeReloadRefused); len(got) != refusals {
			t.Errorf("got %v, want %d series", got, refusals)
		}
		if !strings.Contains(get(d.page), rack+"-node") || d.level.Enabled(zap.DebugLevel) != debug {
			t.Errorf("the page or the log level (%v) lacks the %s settings", d.level, rack)
		}
	}

	d.load = func() (config.Config, error) {
		cfg, err := loadFlags(append(next, "--demo")...)
		cfg.Interval = 2 * telemetry.MaxInterval // which loading would have refused
		return cfg, err
	}
	if err := d.reload(); !errors.Is(err, telemetry.ErrInvalid) {
		t.Fatalf("got %v, want the new watch refused", err)
	}
	want("old", 1, false)
	if got := d.engine.Stats().Watches; got != watches {
		t.Errorf("the failed reload left %d watches, want %d", got, watches)
	}

	if err := d.reloadWith(next...); err != nil {
		t.Fatal(err)
	}
	want("new", 0, true)
	if got := d.engine.Stats().Watches; got != watches {
		t.Errorf("the reload left %d watches, want %d", got, watches)
	}
}

func TestRefusedReloadNamesItsCause(t *testing.T) {
	d := assembleDemo(t)
	for flag, cause := range map[string]string{"--interval=soon": "soon", "--name-profiles=nobody": "nobody"} {
		err := d.reloadWith(flag)
		if found := d.findings(); err == nil || len(found) != 1 || !strings.Contains(found[0].Text, cause) {
			t.Errorf("%s: got %v and %v", flag, err, found)
		}
	}
}

func TestSourceNamesAreChecked(t *testing.T) {
	for flag, want := range map[string]string{
		"--modules=NVML=/x.so":      "built-in source",
		"--modules=state=/x.so":     "built-in source",
		"--disabled-sources=nobody": "disabled-sources",
	} {
		if _, err := newNode(mustLoad(t, flag), probeOptions{}, zap.NewNop()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flag, err, want)
		}
	}
}

func TestOnlyTheDemoHasSimulatedSources(t *testing.T) {
	for flag, demo := range map[string]bool{"--demo": true, "--demo=false": false} {
		n, err := newNode(mustLoad(t, flag), probeOptions{}, zap.NewNop())
		if err != nil || len(n.sources) == 0 {
			t.Fatal(flag, err)
		}
		if slices.ContainsFunc(n.sources, func(c source.Component) bool { return strings.HasPrefix(c.Describe().Name, "sim") != demo }) {
			t.Errorf("%s mixes simulated and real sources", flag)
		}
	}
}
