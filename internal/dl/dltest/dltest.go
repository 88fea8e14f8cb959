// Package dltest gives tests the vendors' real libraries, and runs a loader in
// a worker, where it can crash, hang or meet a preloaded library.
package dltest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
	"github.com/rdcd/rdcd/internal/worker"
)

// Debian returns a root whose lib holds only the versioned names of the system's libraries.
func Debian(t testing.TB, libraries ...string) string {
	t.Helper()
	root := t.TempDir()
	if err := os.Mkdir(filepath.Join(root, "lib"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, name := range libraries {
		files, _ := filepath.Glob("/usr/lib/*-linux-gnu/" + name + ".*")
		if files == nil {
			testenv.Missing(t, "Debian's "+name)
		}
		for _, file := range files {
			if err := os.Symlink(file, filepath.Join(root, "lib", filepath.Base(file))); err != nil {
				t.Fatal(err)
			}
		}
	}
	return root
}

// Conda returns the conda-forge prefix that RDCD_TEST_CONDA names, which must have the library.
func Conda(t testing.TB, library string) string {
	t.Helper()
	prefix := os.Getenv("RDCD_TEST_CONDA")
	if files, _ := filepath.Glob(filepath.Join(prefix, "lib", library+".*")); prefix == "" || files == nil {
		testenv.Missing(t, "a conda-forge prefix with "+library+" in RDCD_TEST_CONDA")
	}
	return prefix
}

// Main is the TestMain of a package that uses Start. Its workers open sources by kind.
func Main[Config any](m *testing.M, kinds map[string]func(Config, []device.Device) source.Component) {
	if len(os.Args) < 2 || os.Args[1] != worker.Command {
		os.Exit(m.Run())
	}
	os.Exit(worker.Serve(func(kind string, encoded []byte, devices []device.Device) (source.Component, error) {
		var c Config
		if err := json.Unmarshal(encoded, &c); err != nil {
			return nil, err
		}
		return kinds[kind](c, devices), nil
	}))
}

// Worker is a supervised source that ends with its test.
type Worker struct {
	t     testing.TB
	proxy *worker.Proxy
}

// Start runs a source in a worker, which has so long to report; 0 is the usual time.
func Start[Config any](t testing.TB, kind string, c Config, timeout time.Duration) Worker {
	t.Helper()
	encoded, err := json.Marshal(c)
	if err != nil {
		t.Fatal(err)
	}
	spec := worker.Spec{Name: kind, Kind: kind, Config: encoded, HoldsGPUs: true, Timings: worker.Timings{Start: timeout, Grace: 100 * time.Millisecond}}
	proxy := worker.New(spec, zap.NewNop())
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { proxy.Run(ctx, func() {}) })
	t.Cleanup(func() { stop(); running.Wait() })
	return Worker{t, proxy}
}

// Await waits until the source is in a state, has some words in its detail, and has no process.
func (w Worker) Await(state source.State, detail string) (d source.Description) {
	w.t.Helper()
	testenv.Eventually(w.t, func() error {
		d = w.proxy.Describe()
		if d.State != state || !strings.Contains(d.Detail, detail) || d.PID != 0 {
			return fmt.Errorf("got %v with process %d: %s; want %v: %s", d.State, d.PID, d.Detail, state, detail)
		}
		return nil
	})
	return d
}

// Facts returns a library's facts by name.
func Facts(l source.Library) map[string]string {
	facts := map[string]string{}
	for _, f := range l.Facts {
		facts[f.Name] = f.Value
	}
	return facts
}

// Mapped reports whether this process has loaded a file under a directory.
func Mapped(t testing.TB, dir string) bool {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		t.Fatal(err)
	}
	return strings.Contains(string(maps), dir+"/")
}
