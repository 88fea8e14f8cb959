package e2e

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

// wantRefusal checks for a failure that is one line on standard error, and nothing else.
func wantRefusal(t *testing.T, r result, cause string) {
	t.Helper()
	if r.code == 0 || r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || !strings.Contains(r.stderr, cause) {
		t.Errorf("got %+v, want a failure and one line with %q", r, cause)
	}
}

func wantOutput(t *testing.T, r result, text string) {
	t.Helper()
	if r.code != 0 || !strings.Contains(r.stdout, text) {
		t.Errorf("got %+v, want success and %q", r, text)
	}
}

func decodeOutput[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

func TestDmonPrintsOneValueForEachDeviceAndField(t *testing.T) {
	d := start(t, "--demo")
	r := run(t, "dmon", "--server", d.grpc, "--fields", "300,Rdc_Fi_Gpu_Temp,805", "--count", "1", "--output", "json")
	lines := strings.Split(strings.TrimSuffix(r.stdout, "\n"), "\n")
	if r.code != 0 || r.stderr != "" || len(lines) != 24 {
		t.Fatalf("got %+v", r)
	}
	fields := []string{
		`"RDC_FI_POWER_USAGE","id":300,"value":\d+,"unit":"µW"`, `"RDC_FI_GPU_TEMP","id":201,"value":\d+,"unit":"m°C"`,
		`"\w+","id":805,"value":[\d.e-]+,"unit":"ratio"`,
	}
	for i, text := range lines {
		want := fmt.Sprintf(`^\{"gpu":%d,"pci":"0000:\w\w:00\.0","field":%s,"time":"[^"]+","simulated":true\}$`, i/3, fields[i%3])
		if !regexp.MustCompile(want).MatchString(text) {
			t.Errorf("line %d is %s", i, text)
		}
	}

	records, err := csv.NewReader(strings.NewReader(d.cli("dmon", "-f", "300", "-g", "5,2", "-i", "10ms", "-c", "3", "-o", "csv"))).ReadAll()
	var gpus []string
	for _, record := range records {
		gpus = append(gpus, record[1])
	}
	if err != nil || strings.Join(gpus, " ") != "gpu 2 5 2 5 2 5" {
		t.Errorf("got %q, %v", records, err)
	}
}

func TestAPartitionGetsALineForEveryField(t *testing.T) {
	d := start(t, "--host-root", testenv.Host(t, "mi308x-cpx"))
	lines := strings.Split(d.cli("dmon", "-f", "502,300", "-g", "0.1", "-c", "1", "-o", "json"), "\n")
	if len(lines) != 3 || !strings.Contains(lines[0], `"partition":1,"field":"RDC_FI_GPU_MEMORY_TOTAL","id":502,"value":`) ||
		!strings.Contains(lines[1], `"partition":1,"field":"RDC_FI_POWER_USAGE","id":300,"reason":"not supported: `) ||
		strings.Contains(lines[0], "simulated") {
		t.Errorf("got %q", lines)
	}
}

func TestListingsDescribeTheDemoAndCallItSimulated(t *testing.T) {
	d := start(t, "--demo")
	for _, args := range [][]string{{"status"}, {"devices"}, {"fields"}, {"dmon", "--count", "1"}} {
		if out := d.cli(args...); !strings.HasPrefix(out, "Simulated data") {
			t.Errorf("%v prints %q", args, out)
		}
	}
	devices := decodeOutput[[]struct {
		GPU         int
		Name, State string
		Simulated   bool
	}](t, d.cli("devices", "-o", "json"))
	if len(devices) != 8 || devices[7].GPU != 7 || devices[7].State != "present" || !devices[7].Simulated || !strings.Contains(devices[7].Name, "MI300X") {
		t.Errorf("got %+v", devices)
	}
	fields := decodeOutput[[]struct {
		ID      int
		Sources []string
	}](t, d.cli("fields", "power_usage", "-o", "json"))
	type source struct{ Name, State string }
	status := decodeOutput[struct{ Sources []source }](t, d.cli("status", "-o", "json"))
	if len(fields) != 1 || fields[0].ID != 300 || len(fields[0].Sources) == 0 || !slices.Contains(status.Sources, source{fields[0].Sources[0], "ready"}) {
		t.Errorf("got %+v and %+v", fields, status)
	}
}

func TestClientMistakesAreOneLine(t *testing.T) {
	d := start(t, "--demo")
	for args, cause := range map[string]string{
		"dmon --fields RDC_FI_GPU_TMP": "did you mean RDC_FI_GPU_TEMP?",
		"dmon --gpus 8":                "no device 8",
		"dmon --interval 1ms":          "from 10ms",
		"dmon --interval 0":            "more than 0",
		"devices --output csv":         "table, json",
		"pause --for 0s":               "--for must be more than 0",
		"status --tls":                 "TLS with " + d.grpc + " failed",
	} {
		wantRefusal(t, run(t, append(strings.Fields(args), "--server", d.grpc)...), cause)
	}
	wantRefusal(t, run(t, "status", "--server", d.metrics), "does not speak plaintext gRPC")
	wantRefusal(t, run(t, "status", "--server", d.socket+".gone"), "no daemon at "+d.socket+".gone")
	closed := closedPort(t)
	wantRefusal(t, run(t, "status", "--server", closed), "no daemon at "+closed)
}

// closedPort reserves a loopback port on which nothing listens.
func closedPort(t *testing.T) string {
	t.Helper()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { syscall.Close(fd) })
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	bound, err := syscall.Getsockname(fd)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

func TestEndlessDmonEndsWellOnInterruptAndBadlyWithTheDaemon(t *testing.T) {
	d := start(t, "--demo")
	endWith := func(end func(*os.Process)) result {
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), binary, "dmon")
		cmd.Env, cmd.Stderr = append(cleanEnviron(), "RDCD_SERVER="+d.grpc), &stderr
		stdout, err := cmd.StdoutPipe()
		if err != nil || cmd.Start() != nil {
			t.Fatalf("dmon did not start: %v", err)
		}
		if !bufio.NewScanner(stdout).Scan() {
			t.Fatal("dmon printed nothing")
		}
		end(cmd.Process)
		_, _ = io.Copy(io.Discard, stdout)
		_ = cmd.Wait() // the status is returned
		return result{stderr: stderr.String(), code: cmd.ProcessState.ExitCode()}
	}
	if r := endWith(func(p *os.Process) { _ = p.Signal(os.Interrupt) }); r != (result{}) {
		t.Errorf("got %+v", r)
	}
	wantRefusal(t, endWith(func(*os.Process) {
		if code := d.stop(syscall.SIGTERM); code != 0 {
			t.Errorf("the daemon exited with %d", code)
		}
	}), "the daemon is stopping")
}

func TestPauseReachesItsOwnDaemonThroughItsSocket(t *testing.T) {
	defaultSocket := []string{"RDCD_GRPC_SOCKET="}
	one, other := startWith(t, defaultSocket, "--demo"), startWith(t, defaultSocket, "--demo")
	_, port, _ := net.SplitHostPort(one.grpc)
	profilerField := []string{"dmon", "-s", one.grpc, "-f", "805", "-g", "0", "-c", "1", "-o", "json"}
	wantOutput(t, run(t, "status", "-s", one.grpc), "/grpc-"+port+".sock")

	wantOutput(t, run(t, "pause", "-s", one.grpc, "--for", "10m"), "paused until 2")
	wantOutput(t, run(t, "status", "-s", other.grpc, "-o", "json"), `"paused": false`)
	awaitOutput := func(text string) {
		one.eventually(func() error {
			if r := run(t, profilerField...); !strings.Contains(r.stdout, text) {
				return fmt.Errorf("got %+v, want %s", r, text)
			}
			return nil
		})
	}
	awaitOutput(`"reason":"paused`)
	wantOutput(t, run(t, "resume", "-s", one.grpc), "running")
	awaitOutput(`"value":`)

	if err := os.WriteFile(one.pauseFile, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	wantRefusal(t, run(t, "resume", "-s", one.grpc), "remove "+one.pauseFile)
}

func TestAnotherUserMayReadButNotPause(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to run a client as another user")
	}
	d := start(t, "--demo")
	if err := os.Chmod(filepath.Dir(d.socket), 0o755); err != nil {
		t.Fatal(err)
	}
	asNobody := func(args ...string) result {
		var stdout, stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), binary, args...)
		cmd.Env = cleanEnviron()
		cmd.Dir = "/"
		cmd.Stdout = &stdout
		cmd.Stderr = &stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		if err := cmd.Run(); cmd.ProcessState == nil {
			t.Fatal(err)
		}
		return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
	for _, server := range []string{d.socket, d.grpc} {
		wantOutput(t, asNobody("dmon", "-s", server, "-c", "1", "-o", "json"), `"value":`)
		wantRefusal(t, asNobody("pause", "-s", server), "Pause needs an operator")
	}
	wantOutput(t, asNobody("status", "-s", d.socket, "-o", "json"), `"paused": false`)
}
