package e2e

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/testenv"
)

// podSandbox does for a rendered pod what a kubelet and a container runtime
// would. It is a thread with its own mounts and a network of loopback alone.
type podSandbox struct {
	t         *testing.T
	root      string
	calls     chan func()
	container kubeContainer
	client    *http.Client
}

const podNodeName = "gpu-node-7"

// startPod runs the chart's container on a node until its probes pass. The node
// maps a hostPath to the directory that stands for it, and a Secret's name to its files.
func startPod(t *testing.T, chart renderedChart, node map[string]string) *podSandbox {
	t.Helper()
	s := newPodSandbox(t)
	s.container = chart.pod().Containers[0]
	s.addImage()
	// A runtime gives every container the node's sysfs, and a dev of harmless nodes.
	s.bind(node["/sys"], "/sys", true)
	s.bind(os.DevNull, os.DevNull, false)
	for _, mount := range s.container.Mounts {
		for _, volume := range chart.pod().Volumes {
			if volume.Name == mount.Name {
				s.bind(s.dirOf(volume, chart, node), mount.Path, mount.ReadOnly)
			}
		}
	}
	if s.container.Security.ReadOnlyRoot {
		s.mount("", "/", "", unix.MS_REMOUNT|unix.MS_RDONLY)
	}
	// Only a process of a PID namespace can mount that namespace's proc.
	inner := s.command(append([]string{"/usr/bin/rdcd"}, s.container.Args...)...)
	script := `"$1" -t proc proc "$2" && shift 2 && exec "$@"`
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-c", script, "sh", testenv.Program(t, "mount"), s.root + "/proc"}, inner.Args...)...)
	cmd.Env, cmd.SysProcAttr = inner.Env, &syscall.SysProcAttr{}
	if !chart.pod().HostPID {
		cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWPID
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	s.background(cmd)
	for _, probe := range []kubeProbe{s.container.Startup, s.container.Readiness, s.container.Liveness} {
		testenv.Eventually(t, func() error { return s.probe(probe) })
	}
	return s
}

func newPodSandbox(t *testing.T) *podSandbox {
	t.Helper()
	s := &podSandbox{t: t, root: t.TempDir(), calls: make(chan func())}
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread and its namespaces end with this goroutine
		for call := range s.calls {
			call()
		}
	}()
	t.Cleanup(func() { close(s.calls) })
	if err := s.do(func() error { return unix.Unshare(unix.CLONE_NEWNS | unix.CLONE_NEWNET) }); err != nil {
		t.Skipf("needs the right to make mount and network namespaces: %v", err)
	}
	s.must(s.do(func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") }))
	s.must(s.do(exec.Command(testenv.Program(t, "ip"), "link", "set", "lo", "up").Run))
	s.mount("tmpfs", "/", "tmpfs", 0)
	s.client = &http.Client{Timeout: httpClient.Timeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, // as the kubelet's probes do
		DialContext: func(ctx context.Context, network, address string) (conn net.Conn, err error) {
			err = s.do(func() error { conn, err = new(net.Dialer).DialContext(ctx, network, address); return err })
			return conn, err
		},
	}}
	return s
}

// do calls f inside the namespaces, which the processes that it starts inherit.
func (s *podSandbox) do(f func() error) error {
	done := make(chan error)
	s.calls <- func() { done <- f() }
	return <-done
}

func (s *podSandbox) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *podSandbox) mount(from, at, kind string, flags uintptr) {
	s.t.Helper()
	s.must(s.do(func() error {
		return os.NewSyscallError("mount "+at, unix.Mount(from, filepath.Join(s.root, at), kind, flags, ""))
	}))
}

func (s *podSandbox) bind(from, at string, readOnly bool) {
	s.t.Helper()
	info, err := os.Stat(from)
	s.must(err)
	s.must(s.do(func() error {
		target := filepath.Join(s.root, at)
		if info.IsDir() {
			return os.MkdirAll(target, 0o755)
		} else if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		return os.WriteFile(target, nil, 0o644)
	}))
	s.mount(from, at, "", unix.MS_BIND)
	if readOnly {
		s.mount("", at, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY)
	}
}

// addImage gives the root rdcd, the program that drops privileges, and their C libraries.
func (s *podSandbox) addImage() {
	s.t.Helper()
	setpriv := testenv.Program(s.t, "setpriv")
	files := map[string]string{"/usr/bin/rdcd": binary, "/usr/bin/setpriv": setpriv, "/proc": s.t.TempDir()}
	for _, library := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(testenv.Run(s.t, "ldd", binary, setpriv), -1) {
		files[library[1]] = library[1]
	}
	for at, from := range files {
		s.bind(from, at, true)
	}
}

// dirOf returns the directory that a volume stands for, made if Kubernetes would make it.
func (s *podSandbox) dirOf(volume kubeVolume, chart renderedChart, node map[string]string) string {
	s.t.Helper()
	if dir := node[volume.HostPath.Path+volume.Secret.Name]; dir != "" {
		return dir
	}
	files := chart["ConfigMap/"+volume.ConfigMap.Name].Data
	if volume.Secret.Name != "" {
		files = chart["Secret/"+volume.Secret.Name].Data
	}
	if files == nil && volume.ConfigMap.Name+volume.Secret.Name != "" || volume.HostPath.Path != "" && volume.HostPath.Type != "DirectoryOrCreate" {
		s.t.Fatalf("the pod would wait for ever for %+v", volume)
	}
	dir := s.t.TempDir()
	s.must(os.Chmod(dir, 0o777))
	for name, text := range files {
		content, err := []byte(text), error(nil)
		if volume.Secret.Name != "" {
			content, err = base64.StdEncoding.DecodeString(text)
		}
		s.must(err)
		s.must(os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	return dir
}

func (c kubeContainer) environment(t *testing.T) (env []string) {
	t.Helper()
	for _, variable := range c.Env {
		if field := variable.ValueFrom.FieldRef.FieldPath; field == "spec.nodeName" {
			variable.Value = podNodeName
		} else if field != "" {
			t.Fatalf("the sandbox has no %s", field)
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}

// command runs a program of the container, with its user and capabilities.
func (s *podSandbox) command(argv ...string) *exec.Cmd {
	user := s.container.Security
	args := []string{s.root, "/usr/bin/setpriv", fmt.Sprint("--reuid=", user.User), fmt.Sprint("--regid=", user.Group), "--clear-groups"}
	if !user.Privileged {
		args = append(args, "--inh-caps=-all", "--bounding-set=-all", "--no-new-privs")
	}
	cmd := exec.CommandContext(s.t.Context(), testenv.Program(s.t, "chroot"), append(args, argv...)...)
	cmd.Env = s.container.environment(s.t)
	return cmd
}

func (s *podSandbox) exec(argv ...string) (string, error) {
	var out []byte
	cmd := s.command(argv...)
	err := s.do(func() (err error) { out, err = cmd.CombinedOutput(); return err })
	if err != nil {
		err = fmt.Errorf("%q: %w: %s", argv, err, out)
	}
	return string(out), err
}

func (s *podSandbox) background(cmd *exec.Cmd) {
	s.t.Helper()
	helmBackground(s.t, cmd, func() error { return s.do(cmd.Start) })
}

func (s *podSandbox) address(port string) string {
	s.t.Helper()
	for _, p := range s.container.Ports {
		if p.Name == port {
			return fmt.Sprint("127.0.0.1:", p.Number)
		}
	}
	s.t.Fatalf("the container has no port %q", port)
	return ""
}

func (s *podSandbox) probe(p kubeProbe) (err error) {
	if p.Exec.Command != nil {
		_, err = s.exec(p.Exec.Command...)
	} else {
		_, err = httpGet(s.client, strings.ToLower(p.HTTP.Scheme)+"://"+s.address(p.HTTP.Port)+p.HTTP.Path)
	}
	return err
}
