package main

import (
	"bufio"
	"bytes"
	"context"
	"embed"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

//go:embed peers
var peerSources embed.FS

// These let a program finish what it does only at its start. For 10 s, rdcd also
// asks each second for the fields that a GPU lacks.
const settleTime, daemonSettleTime = 3 * time.Second, 12 * time.Second

// steadyTime is longer still: in its first minute rdcd opens its files again and again,
// since a driver that is starting may still add some.
const steadyTime = 75 * time.Second

// harness is the settings and the scratch directory that the benchmarks share.
type harness struct {
	rdcd, captures, nodeExporter, rocm string
	span                               time.Duration
	dir                                string
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	text, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd.Args[0], err, stderr.Bytes())
	}
	return strings.TrimSpace(string(text)), nil
}

func need(program, fix string) error {
	if _, err := exec.LookPath(program); err != nil {
		return missing(program + " is missing; " + fix)
	}
	return nil
}

// capture unpacks a host, and returns its root.
func (l *harness) capture(ctx context.Context, name string) (string, error) {
	archive := filepath.Join(l.captures, "hosts", name+".tar.gz")
	if _, err := os.Stat(archive); err != nil {
		return "", missing(archive + " is missing; set -captures")
	}
	root, err := os.MkdirTemp(l.dir, name)
	if err == nil {
		_, err = output(exec.CommandContext(ctx, "tar", "-xzf", archive, "-C", root))
	}
	return root, err
}

// compile builds one of the C loops.
func (l *harness) compile(ctx context.Context, name string, flags ...string) (string, error) {
	if err := need("cc", "install a C compiler"); err != nil {
		return "", err
	}
	code, err := peerSources.ReadFile("peers/" + name + ".c")
	if err != nil {
		return "", err
	}
	path := filepath.Join(l.dir, name)
	cc := exec.CommandContext(ctx, "cc", append([]string{"-O2", "-o", path, "-x", "c", "-", "-x", "none"}, flags...)...)
	cc.Stdin = bytes.NewReader(code)
	_, err = output(cc)
	return path, err
}

// program is a child that runs until it is stopped.
type program struct {
	cmd *exec.Cmd
	log bytes.Buffer
}

func launch(name string, args ...string) (*program, error) {
	p := &program{cmd: exec.Command(name, args...)}
	p.cmd.Stderr = &p.log
	p.cmd.WaitDelay = time.Second
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return p, p.cmd.Start()
}

func (p *program) pid() int { return p.cmd.Process.Pid }

func (p *program) stop() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
	defer time.AfterFunc(10*time.Second, func() { _ = p.cmd.Process.Kill() }).Stop()
	_ = p.cmd.Wait() // ending by the signal is no failure
}

// coprocess is a child that answers lines of input until they end.
type coprocess struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
}

func startCoprocess(cmd *exec.Cmd) (*coprocess, error) {
	cmd.Stderr = os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &coprocess{cmd, stdin, bufio.NewReader(stdout)}, cmd.Start()
}

func (p *coprocess) stop() {
	p.stdin.Close()
	_ = p.cmd.Wait() // it prints its own errors
}

// server is a program with a metrics page.
type server struct {
	*program
	*scraper
	socket string
}

func dialSocket(path string) (*grpc.ClientConn, error) {
	return grpc.NewClient("unix://"+path, grpc.WithTransportCredentials(insecure.NewCredentials()))
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return listener.Addr().String(), nil
}

// serve starts a program on a free loopback port, and waits until a path answers.
func serve(ctx context.Context, name, addressFlag, readyPath string, args ...string) (*server, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	p, err := launch(name, append(args, addressFlag+"="+address)...)
	if err != nil {
		return nil, err
	}
	probe := newScraper("http://" + address + readyPath)
	defer probe.client.CloseIdleConnections()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline) && sleep(ctx, 100*time.Millisecond) == nil; {
		if _, err = probe.fetch(ctx); err == nil {
			return &server{program: p, scraper: newScraper("http://" + address + "/metrics")}, nil
		}
	}
	p.stop()
	return nil, fmt.Errorf("%s did not become ready: %w\n%s", name, err, p.log.Bytes())
}

// useUnitTimerSlack gives this thread the TimerSlackNSec= of rdcd.service, for the
// children that it starts before restore is called.
func useUnitTimerSlack() (restore func(), err error) {
	runtime.LockOSThread()
	restore = func() {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, 0, 0, 0, 0) // 0 means the thread's default
		runtime.UnlockOSThread()
	}
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0, 0, 0); err != nil {
		restore()
		return nil, err
	}
	return restore, nil
}

// daemon starts rdcd on this machine's own GPUs, with state and sockets of its own.
func (l *harness) daemon(ctx context.Context, args ...string) (*server, error) {
	if l.rdcd == "" {
		path := filepath.Join(l.dir, "rdcd")
		build := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/rdcd/rdcd/cmd/rdcd")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if _, err := output(build); err != nil {
			return nil, err
		}
		l.rdcd = path
	}
	dir, err := os.MkdirTemp(l.dir, "")
	if err != nil {
		return nil, err
	}
	socket := filepath.Join(dir, "rdcd.sock")
	restore, err := useUnitTimerSlack()
	if err != nil {
		return nil, err
	}
	defer restore()
	defaults := []string{
		"--grpc-address=127.0.0.1:0", "--grpc-socket=" + socket,
		"--pause-file=" + filepath.Join(dir, "pause"), "--state-dir=" + filepath.Join(dir, "state"), "--cert-dir=" + dir,
	}
	s, err := serve(ctx, l.rdcd, "--metrics-address", "/readyz", append(defaults, args...)...)
	if err == nil {
		s.socket = socket
	}
	return s, err
}

// eightGPUs starts rdcd on the eight-gpu capture, whose root it returns too.
func (l *harness) eightGPUs(ctx context.Context, args ...string) (*server, string, error) {
	root, err := l.capture(ctx, "eight-gpu")
	if err != nil {
		return nil, "", err
	}
	s, err := l.daemon(ctx, append(args, amdgpuOnly(root)...)...)
	return s, root, err
}

// amdgpuOnly returns the flags that keep a daemon to a host root, and away from this machine's libraries.
func amdgpuOnly(root string) []string {
	return []string{"--host-root=" + root, "--rocm-path=" + root, "--disabled-sources=nvml,levelzero,sysman,kfd"}
}
