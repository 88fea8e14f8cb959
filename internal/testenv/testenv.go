// Package testenv gives tests what a fresh machine may lack: programs, a C
// compiler and the captures. A test that lacks one is skipped with the reason,
// unless RDCD_TEST_STRICT is set, as it is in CI.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

// Missing ends a test that needs something which this machine lacks.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("RDCD_TEST_STRICT") != "" {
		t.Fatalf("needs %s, and RDCD_TEST_STRICT forbids skipping", what)
	}
	t.Skipf("needs %s", what)
}

// Program returns the path of a program on PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" on PATH")
	}
	return path
}

// Root returns the top directory of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// Shared returns a path in the directory of captures, which lies beside the
// checkout because they belong to others. Without that directory the test is
// skipped even in CI.
func Shared(t testing.TB, elem ...string) string {
	t.Helper()
	shared := filepath.Join(Root(), "..", "shared")
	if _, err := os.Stat(shared); err != nil {
		t.Skip("needs the captures in ../shared")
	}
	path := filepath.Join(append([]string{shared}, elem...)...)
	if _, err := os.Stat(path); err != nil {
		Missing(t, path)
	}
	return path
}

// Host unpacks the named host capture into a temporary directory and returns it.
func Host(t testing.TB, name string) string {
	t.Helper()
	archive, root := Shared(t, "data", "hosts", name+".tar.gz"), t.TempDir()
	Run(t, "tar", "-xzf", archive, "--no-same-owner", "-C", root)
	return root
}

// Run runs a program to a successful end and returns all that it printed.
func Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), Program(t, program), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

// CompileLibrary builds a shared library at path from C sources and flags.
func CompileLibrary(t testing.TB, path string, args ...string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	Run(t, "cc", append([]string{"-shared", "-fPIC", "-Wall", "-o", path}, args...)...)
}

// Eventually waits for a condition that real processes bring about. The check
// returns nil once it holds; its last error explains a failure.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still not so after a minute: %v", err)
		}
		time.Sleep(pause)
	}
}

// Slow skips a test under go test -short. It is for tests that take more than
// about a second.
func Slow(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}
