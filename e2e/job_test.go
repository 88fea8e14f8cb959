package e2e

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
)

type jobReport struct {
	ID, State  string
	Seconds    float64
	Energy     float64 `json:"energy_joules"`
	Idle       float64 `json:"idle_gpu_seconds"`
	GapSeconds float64 `json:"gap_seconds"`
	Attributed float64 `json:"attributed_energy_joules"`
	Findings   []struct{ Kind string }
	Devices    []struct {
		GPU         int
		Method      string `json:"energy_method"`
		Attribution string `json:"attribution_method"`
	}
}

func parseJob(t *testing.T, text string) (report jobReport) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &report); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return report
}

func TestJobRunPassesOnOutputAndStatusAndReportsEnergy(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	// The demo's GPU 7 idles at 135 W.
	r := run(t, "job", "run", "--server", d.grpc, "--gpus", "7", "-o", "json", "sh", "-c", "echo mine; sleep 2; exit 42")
	report := parseJob(t, r.stderr)
	if r.code != 42 || r.stdout != "mine\n" || report.State != "ended" || report.Devices[0].Method != "counter" {
		t.Errorf("got %+v", r)
	}
	if math.Abs(report.Energy/report.Seconds/135-1) > 0.25 || math.Abs(report.Idle-report.Seconds) > 0.01 {
		t.Errorf("got %+v", report)
	}
	for want, args := range map[int][]string{
		127: {"--server", d.socket, "no-such-program"},
		1:   {"--server", d.socket, "--gpus", "99", "true"},
		5:   {"--server", filepath.Join(t.TempDir(), "s"), "sh", "-c", "exit 5"}, // no daemon
	} {
		if r := run(t, append([]string{"job", "run"}, args...)...); r.code != want || strings.Count(r.stderr, "\n") != 1 {
			t.Errorf("%q: got %+v, want status %d and one line", args, r, want)
		}
	}
}

func TestJobRunPassesOnSignals(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	for signal, want := range map[syscall.Signal]int{syscall.SIGTERM: 143, syscall.SIGINT: 130, syscall.SIGUSR1: 138} {
		cmd := exec.Command(binary, "job", "run", "--server", d.socket, "--id", "wrapped", "--", "sh", "-c", "echo up; exec sleep 600")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		out, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err == nil {
			_, err = bufio.NewReader(out).ReadString('\n')
		}
		if err == nil {
			err = cmd.Process.Signal(signal)
		}
		if err != nil {
			t.Fatal(err)
		}
		_ = cmd.Wait()
		if cmd.ProcessState.ExitCode() != want || parseJob(t, d.cli("job", "get", "wrapped", "-o", "json")).State != "ended" {
			t.Errorf("after %v: %v", signal, cmd.ProcessState)
		}
	}
}

func TestAnotherUserHasJobsOfTheirOwnOnly(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to be another user")
	}
	t.Parallel()
	d := start(t, "--demo")
	if err := os.Chmod(filepath.Dir(d.socket), 0o755); err != nil {
		t.Fatal(err)
	}
	d.cli("job", "start", "operators")
	for want, args := range map[string][]string{
		`"owner_uid": 65534`: {"run", "--server", d.socket, "-o", "json", "true"},
		"not your job":       {"stop", "--server", d.socket, "operators"},
	} {
		cmd := exec.Command(binary, append([]string{"job"}, args...)...)
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		if out, _ := cmd.CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("%q: %s", args, out)
		}
	}
}

func TestEveryPodHasAReportAndAnIDStaysTextInCSV(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	d.cli("job", "start", "=1+1,\"x\"", "--gpus", "0")
	d.eventually(func() error {
		rows, err := csv.NewReader(strings.NewReader(d.cli("job", "list", "-o", "csv"))).ReadAll()
		// A header, the started job, and the demo's five workloads with their eight GPUs.
		if err != nil || len(rows) != 10 {
			return fmt.Errorf("got %q: %w", rows, err)
		}
		for _, row := range rows {
			if strings.HasPrefix(row[0], "=") {
				t.Errorf("a formula: %q", row[0])
			}
		}
		if idle := parseJob(t, d.cli("job", "get", "pod/simulated/notebook", "-o", "json")); idle.Idle == 0 {
			return fmt.Errorf("the notebook has %+v", idle)
		}
		return nil
	})
}

func TestAnRDCReportHasEachGPUUnderItsOwnIndexAndNoInventedFigure(t *testing.T) {
	t.Parallel()
	host := amdgputest.NewHost(t)
	for bus := range 18 {
		if gpu := host.AddGPU(fmt.Sprintf("0000:%02x:00.0", bus+1), amdgputest.MI300X()); bus == 5 {
			gpu.Repartition("DPX")
		}
	}
	api, ctx := rdc.NewRdcAPIClient(start(t, "--host-root", host.Root).dial()), t.Context()
	const secondHalfOf5 = 1<<27 | 1<<11 | 5
	for id, members := range map[string][]uint32{"few": {17, 3, secondHalfOf5}, "all": nil} {
		request := &rdc.CreateGpuGroupRequest{GroupName: id}
		if members != nil {
			request.Type = rdc.CreateGpuGroupRequest_RDC_GROUP_EMPTY
		}
		group, err := api.CreateGpuGroup(ctx, request)
		for _, member := range members {
			_, err = api.AddToGpuGroup(ctx, &rdc.AddToGpuGroupRequest{GroupId: group.GetGroupId(), GpuIndex: member})
		}
		started, _ := api.StartJobStats(ctx, &rdc.StartJobStatsRequest{GroupId: group.GetGroupId(), JobId: id})
		stats, _ := api.GetJobStats(ctx, &rdc.GetJobStatsRequest{JobId: id})
		if err != nil || started.GetStatus() != 0 || int(stats.GetNumGpus()) != len(stats.GetGpus()) || members == nil && stats.GetNumGpus() != 16 {
			t.Fatalf("%s: %v, %v, %v", id, err, started, stats)
		}
		for i, member := range members {
			if gpu := stats.GetGpus()[i]; gpu.GetGpuId() != member || gpu.GetPcieTx() != nil {
				t.Errorf("entry %d is %v", i, gpu)
			}
		}
	}
	if power, _ := api.GetLatestFieldValue(ctx, &rdc.GetLatestFieldValueRequest{GpuIndex: 3, FieldId: 300}); power.GetLInt() == 0 {
		t.Errorf("a running job's field reads as %v", power)
	}
}
