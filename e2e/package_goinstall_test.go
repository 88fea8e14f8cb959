package e2e

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

// A build in the checkout forgives what go install does not: a replace line, an
// ignored file that the code needs, and a file name that a module cannot hold.
func TestGoInstallFromGitGivesABinaryThatRunsTheDemo(t *testing.T) {
	const module, version = "github.com/rdcd/rdcd", "0.99.0"
	testenv.Program(t, "git")
	dir := t.TempDir()
	repository, cache := filepath.Join(dir, "repository"), filepath.Join(dir, "modules")
	gitConfig := saveFile(t, filepath.Join(dir, "gitconfig"), []byte(
		"[user]\nname = test\nemail = test@example.invalid\n[url \"file://"+repository+"\"]\ninsteadOf = https://"+module+"\n"))
	testenv.Run(t, "go", "-C", testenv.Root(), "mod", "download")
	downloads := filepath.Join(strings.TrimSpace(testenv.Run(t, "go", "env", "GOMODCACHE")), "cache/download")
	env := append(cleanEnviron(), "GIT_CONFIG_GLOBAL="+gitConfig, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
		// The made-up version stays out of the real module cache, which serves the dependencies.
		"GOMODCACHE="+cache, "GOPROXY=file://"+downloads, "GOPRIVATE="+module, "GOSUMDB=off",
		// With -trimpath the build cache holds although the directories differ from run to run.
		"GOFLAGS=-mod=mod -modcacherw -trimpath", "GOBIN="+dir, "CGO_ENABLED=0")
	tree := []string{"git", "--git-dir", repository, "--work-tree", testenv.Root()}
	for _, args := range [][]string{
		{"git", "init", "--bare", repository},
		append(tree, "add", "--all"),
		append(tree, "commit", "--message", "The working tree"),
		append(tree, "tag", "v"+version),
		{"go", "install", module + "/cmd/rdcd@v" + version},
	} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Env = dir, env
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%q: %v\n%s", args, err, out)
		}
	}

	installed := filepath.Join(dir, "rdcd")
	if got := testenv.Run(t, installed, "version"); !strings.HasPrefix(got, "rdcd "+version+" ") {
		t.Errorf("version is %q", got)
	}
	// Tests that run in parallel wait until this one is over.
	built := binary
	binary = installed
	t.Cleanup(func() { binary = built })
	d := start(t, "--demo")
	d.eventually(func() error {
		if text, err := d.get("/metrics"); err != nil || !strings.Contains(text, "\nrdcd_gpu_power_watts{") {
			return errors.Join(errors.New("no GPU's power is served"), err)
		}
		return nil
	})
}
