package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

// It runs the commands that the example gives its reader.
func TestThePythonExampleReadsTheDemo(t *testing.T) {
	t.Parallel()
	if exec.CommandContext(t.Context(), testenv.Program(t, "python3"), "-c", "import grpc_tools").Run() != nil {
		testenv.Missing(t, "Python's grpcio-tools")
	}
	example, err := os.ReadFile(filepath.Join(testenv.Root(), "examples/python/power.py"))
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for _, name := range []string{"api", "examples"} {
		if err := os.Symlink(filepath.Join(testenv.Root(), name), filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	commands := regexp.MustCompile(`(?m)^    (mkdir|python3|PYTHONPATH).*\n`).FindAllString(string(example), -1)
	script := strings.ReplaceAll(strings.Join(commands, ""), "127.0.0.1:50051", start(t, "--demo").grpc)
	shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
	shell.Dir = dir
	shell.Env = append(os.Environ(), "no_grpc_proxy=127.0.0.1")
	out, err := shell.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "simulated") || !strings.Contains(string(out), "GPU 7: 135 W\n") {
		t.Errorf("%v, with:\n%s", err, out)
	}
}
