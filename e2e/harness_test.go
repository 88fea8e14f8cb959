// Package e2e tests the real binary, built without cgo as it is released,
// through its sockets and commands.
package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rdcd/rdcd/internal/testenv"
)

// binary is the path of rdcd. Every user may run it.
var binary string

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		fmt.Println("skipped by -short: these tests build the daemon and wait on it")
		return
	}
	// A machine with a GPU may have no Go.
	binary = os.Getenv("RDCD_TEST_BINARY")
	if binary != "" {
		os.Exit(m.Run())
	}
	dir, err := os.MkdirTemp("", "rdcd-e2e")
	if err == nil {
		binary = filepath.Join(dir, "rdcd")
		build := exec.Command("go", "build", "-trimpath", "-o", binary, "../cmd/rdcd")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		build.Stderr = os.Stderr
		err = errors.Join(os.Chmod(dir, 0o755), build.Run())
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintln(os.Stderr, "building rdcd:", err)
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// systemSources look beyond the ROCm root, and would find this machine's own GPUs.
const systemSources = "nvml,levelzero,sysman,kfd"

// daemon is a running rdcd.
type daemon struct {
	t   *testing.T
	cmd *exec.Cmd
	log syncBuffer
	// The bound addresses, and the paths of its Unix socket and pause file.
	metrics, grpc, socket, pauseFile string
	exited                           chan struct{}
}

// start runs a daemon on free loopback ports until the test ends, and waits
// until it is ready. It sees an empty host and no ROCm, unless args say otherwise.
func start(t *testing.T, args ...string) *daemon {
	t.Helper()
	return startWith(t, nil, args...)
}

// startWith is start with more environment variables.
func startWith(t *testing.T, env []string, args ...string) *daemon {
	t.Helper()
	d := launch(t, env, args...)
	d.eventually(func() error { _, err := d.get("/readyz"); return err })
	return d
}

var listening = regexp.MustCompile(`listening.*"metrics": ?"([^"]+)", ?"grpc": ?"([^"]+)"`)

// launch is startWith, but waits only until the daemon listens.
func launch(t *testing.T, env []string, args ...string) *daemon {
	t.Helper()
	dir := shortTempDir(t)
	d := &daemon{t: t, socket: filepath.Join(dir, "rdcd.sock"), pauseFile: filepath.Join(dir, "pause"), exited: make(chan struct{})}
	defaults := []string{
		"RDCD_METRICS_ADDRESS=127.0.0.1:0", "RDCD_GRPC_ADDRESS=127.0.0.1:0",
		"RDCD_GRPC_SOCKET=" + d.socket, "RDCD_PAUSE_FILE=" + d.pauseFile,
	}
	if !strings.Contains(strings.Join(args, " "), "--demo") {
		defaults = append(defaults, "RDCD_HOST_ROOT="+dir, "RDCD_ROCM_PATH="+dir, "RDCD_DISABLED_SOURCES="+systemSources,
			"RDCD_STATE_DIR="+filepath.Join(dir, "state"), "RDCD_CERT_DIR="+dir)
	}
	d.cmd = exec.Command(binary, args...)
	d.cmd.Env = append(append(cleanEnviron(), defaults...), env...)
	d.cmd.Dir = dir
	d.cmd.Stdout = &d.log
	d.cmd.Stderr = &d.log
	d.cmd.WaitDelay = time.Second
	if err := d.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(d.exited)
		_ = d.cmd.Wait() // stop reports the status
	}()
	t.Cleanup(func() {
		d.stop(syscall.SIGTERM)
		if t.Failed() {
			t.Logf("the daemon's log:\n%s", d.log.String())
		}
	})
	d.eventually(func() error {
		found := listening.FindStringSubmatch(d.log.String())
		if found == nil {
			return errors.New("the daemon does not listen")
		}
		d.metrics = found[1]
		d.grpc = found[2]
		return nil
	})
	return d
}

// shortTempDir returns a directory whose path leaves room for a socket's name.
func shortTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "rdcd") //nolint:usetesting // t.TempDir can pass the 108 bytes of a socket path
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func cleanEnviron() []string {
	var env []string
	for _, entry := range os.Environ() {
		if !strings.HasPrefix(entry, "RDCD_") && !strings.HasPrefix(entry, "STATE_DIRECTORY=") {
			env = append(env, entry)
		}
	}
	return env
}

// eventually waits for a condition, and fails at once if the daemon exits.
func (d *daemon) eventually(check func() error) {
	d.t.Helper()
	testenv.Eventually(d.t, func() error {
		select {
		case <-d.exited:
			d.t.Fatalf("the daemon ended: %v", d.cmd.ProcessState)
		default:
		}
		return check()
	})
}

// stop signals the daemon and returns its exit status, which is -1 if it was killed.
func (d *daemon) stop(signal syscall.Signal) int {
	_ = d.cmd.Process.Signal(signal) // it may have ended already
	select {
	case <-d.exited:
	case <-time.After(30 * time.Second):
		d.t.Errorf("the daemon ignored %v", signal)
		_ = d.cmd.Process.Kill()
		<-d.exited
	}
	return d.cmd.ProcessState.ExitCode()
}

// dial connects to the daemon's Unix socket, and so as an operator.
func (d *daemon) dial() *grpc.ClientConn {
	d.t.Helper()
	return d.dialWith("unix://"+d.socket, insecure.NewCredentials())
}

func (d *daemon) dialWith(target string, security credentials.TransportCredentials) *grpc.ClientConn {
	d.t.Helper()
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(security))
	if err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() { conn.Close() })
	return conn
}

// cli runs a client command over the daemon's Unix socket, and returns its output.
func (d *daemon) cli(args ...string) string {
	d.t.Helper()
	r := run(d.t, append(args, "--server", d.socket)...)
	if r.code != 0 {
		d.t.Fatalf("rdcd %q exited with %d: %s", args, r.code, r.stderr)
	}
	return r.stdout
}

// line is a line of dmon's JSON.
type line struct {
	GPU       int
	PCI       string
	Partition *int
	Field     string
	ID        uint32
	Value     json.RawMessage
	Unit      string
	Reason    string
	Time      time.Time
}

// dmon returns one round of readings of the fields, on every device.
func (d *daemon) dmon(fields string) []line {
	d.t.Helper()
	var lines []line
	for text := range strings.Lines(d.cli("dmon", "--fields", fields, "--count", "1", "--output", "json")) {
		var l line
		if err := json.Unmarshal([]byte(text), &l); err != nil {
			d.t.Fatalf("%v in %q", err, text)
		}
		lines = append(lines, l)
	}
	return lines
}

type result struct {
	stdout, stderr string
	code           int
}

// run runs rdcd to its end.
func run(t *testing.T, args ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = cleanEnviron()
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("rdcd %q: %v\n%s", args, err, stderr.String())
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
