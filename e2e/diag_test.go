package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rdcd/rdcd/api/proto/rdc"
	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/kernels/kernelstest"
	"github.com/rdcd/rdcd/internal/source/nvml/nvmltest"
	"github.com/rdcd/rdcd/internal/source/probe/probetest"
	"github.com/rdcd/rdcd/internal/testenv"
	"github.com/rdcd/rdcd/internal/workload/allocation"
)

type diagOutput struct {
	Outcome   string
	Simulated bool
	GPUs      []struct {
		PCI, Outcome string
		Shared       bool
		Tests        []struct {
			Name, Outcome, Detail string
			Figures               []struct {
				Name, Basis            string
				Value, Expected, Least float64
			}
		}
	}
	code int
}

// diag runs the tests with the shortest load, unless args give another.
func (d *daemon) diag(args ...string) diagOutput {
	d.t.Helper()
	r := run(d.t, append([]string{"diag", "-s", d.socket, "-o", "json", "--duration", "1ms"}, args...)...)
	if r.stdout == "" {
		d.t.Fatalf("rdcd diag %q: %s", args, r.stderr)
	}
	out := decodeOutput[diagOutput](d.t, r.stdout)
	out.code = r.code
	return out
}

// want checks the exit status, and the outcome of each GPU.
func (o diagOutput) want(t *testing.T, code int, outcomes string) {
	t.Helper()
	var got []string
	for _, g := range o.GPUs {
		got = append(got, g.Outcome)
	}
	if o.code != code || strings.Join(got, " ") != outcomes {
		t.Fatalf("want status %d and %s; got %+v", code, outcomes, o)
	}
}

// wantTest checks one test of the GPU at a place in the output.
func (o diagOutput) wantTest(t *testing.T, gpu int, name, outcome, pattern string) {
	t.Helper()
	for _, test := range o.GPUs[gpu].Tests {
		if test.Name == name && test.Outcome == outcome && regexp.MustCompile(pattern).MatchString(test.Detail) {
			return
		}
	}
	t.Errorf("want %s to be %s with %q; got %+v", name, outcome, pattern, o.GPUs[gpu].Tests)
}

// testNode is a node whose GPUs, from firstBus on, run the kernels on the CPU.
type testNode struct {
	kernelstest.Double
	env  []string
	nvml nvmltest.Double
	host *amdgputest.Host
	gpus []*amdgputest.GPU
}

const firstBus = 6

func nvidiaTestNode(t *testing.T, gpus int) *testNode {
	t.Helper()
	n := &testNode{nvml: nvmltest.Build(t)}
	n.nvml.Set("no_server", 1)
	n.nvml.Set("extra", gpus-1)
	n.nvml.Set("desktop_processes", 0)
	n.Double = kernelstest.BuildCUDA(t, n.nvml.Folder)
	n.env = []string{"LD_LIBRARY_PATH=" + n.nvml.Folder, "RDCD_DISABLED_SOURCES=", "RDCD_STATE_DIR=" + t.TempDir()}
	return n
}

func amdTestNode(t *testing.T, gpus int) *testNode {
	t.Helper()
	n := &testNode{host: amdgputest.NewHost(t)}
	n.host.Write("sys/class/kfd/kfd/proc/none", "")
	var seen []probetest.GPU
	for i := range gpus {
		address := fmt.Sprintf("0000:%02x:00.0", firstBus+i)
		gpu := n.host.AddGPU(address, amdgputest.MI300X(), amdgputest.Files{
			"unique_id": fmt.Sprintf("%016x", i+1), "ras/features": "feature mask: 0x1\n", "ras/umc_err_count": "ue: 0\nce: 7\n",
		})
		gpu.SetNodes(amdgputest.Node{GPUID: uint32(100 + i), GFXTarget: 90010, ComputeUnits: 2})
		n.gpus = append(n.gpus, gpu)
		seen = append(seen, probetest.GPU{Address: address, Node: uint32(i + 1), Architecture: "gfx90a", ComputeUnits: 2})
	}
	root := probetest.NewRoot(t)
	root.SetGPUs("hip", seen...)
	n.Double = kernelstest.BuildHIP(t, root)
	n.env = []string{"RDCD_HOST_ROOT=" + n.host.Root, "RDCD_ROCM_PATH=" + root.Path, "RDCD_STATE_DIR=" + t.TempDir()}
	return n
}

func (n *testNode) start(t *testing.T, args ...string) *daemon {
	t.Helper()
	return startWith(t, n.env, args...)
}

func onBothRuntimes(t *testing.T, test func(*testing.T, func(*testing.T, int) *testNode)) {
	t.Helper()
	t.Parallel()
	for name, node := range map[string]func(*testing.T, int) *testNode{"cuda": nvidiaTestNode, "hip": amdTestNode} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, node)
		})
	}
}

func TestDiagFindsEachBadGPUAmongEight(t *testing.T) {
	onBothRuntimes(t, func(t *testing.T, newNode func(*testing.T, int) *testNode) {
		n := newNode(t, 8)
		n.Set(firstBus+1, "speed", 70)
		n.Set(firstBus+2, "flip", 1)
		n.Set(firstBus+3, "wrong", 1)
		n.Set(firstBus+4, "hang", 1)
		n.Set(firstBus+5, "status", 214)
		d := n.start(t)
		out := d.diag()
		out.want(t, 1, "pass fail fail fail fail fail pass pass")
		out.wantTest(t, 1, "bandwidth", "fail", "memory_bandwidth is 70 % of that of the node's other GPUs")
		out.wantTest(t, 1, "load", "fail", "matrix_rate is 70 %")
		out.wantTest(t, 2, "memory", "fail", "at address 0x[0-9a-f]+08 it holds 0x0+8 in place of 0x0+$")
		out.wantTest(t, 3, "memory", "pass", "9[0-9] % of the free memory")
		out.wantTest(t, 3, "compute", "fail", "FP32 results differ from the CPU's on multiprocessor 1$")
		out.wantTest(t, 4, "compute", "fail", "it hangs")
		out.wantTest(t, 4, "load", "could_not_test", "stopped working in the compute test")
		out.wantTest(t, 5, "compute", "fail", `\(214\)`)
		d.wantNoTester()
		d.awaitVerdicts("fail: pass fail fail fail fail fail pass pass", func(string) {})
	})
}

func TestWhatKeepsDiagFromTestingIsNoVerdict(t *testing.T) {
	onBothRuntimes(t, func(t *testing.T, newNode func(*testing.T, int) *testNode) {
		n := newNode(t, 2)
		d := n.start(t)
		n.Set(firstBus, "taken", 60)
		out := d.diag()
		out.want(t, 2, "could_not_test pass")
		out.wantTest(t, 0, "memory", "could_not_test", "only 4.0 MiB of its 10 MiB of memory are free")

		n.Set(firstBus, "taken", 0)
		n.Set(firstBus, "crash", 1)
		out = d.diag()
		out.want(t, 2, "could_not_test could_not_test")
		out.wantTest(t, 0, "compute", "could_not_test", "crashed with SIGABRT")
		d.wantNoTester()
		d.awaitVerdicts("pass: pass pass", func(string) {})
	})
}

func TestACrashedCompilerOrAMissingRuntimeIsNoVerdict(t *testing.T) {
	t.Parallel()
	n := amdTestNode(t, 1)
	n.Write("hiprtc.crash", "")
	n.start(t).diag().want(t, 2, "could_not_test")

	out := n.start(t, "--rocm-path", t.TempDir(), "--state-dir", t.TempDir()).diag()
	out.want(t, 2, "could_not_test")
	out.wantTest(t, 0, "load", "could_not_test", "libamdhip64")
}

func TestAFailedTestFailsHealthUntilAPassOrAnAcknowledgement(t *testing.T) {
	t.Parallel()
	n := nvidiaTestNode(t, 1)
	d := n.start(t)
	d.diag().want(t, 0, "pass")
	d.awaitMetric(1, "rdcd_gpu_diag_result", "test", "memory", "outcome", "pass")

	// It has no twin, so only its own past shows that it is slow, and that outlives the daemon.
	d.stop(syscall.SIGTERM)
	d = n.start(t)
	n.Set(firstBus, "speed", 70)
	d.diag().wantTest(t, 0, "load", "fail", "70 % of what it reached before")
	d.stop(syscall.SIGKILL)
	d = n.start(t)
	d.awaitMetric(1, "rdcd_gpu_fault", "rule", "diag_failed", "acknowledged", "false")
	d.diag("--last").want(t, 1, "fail")

	d.cli("health", "ack", "0")
	d.awaitVerdicts("pass: pass", func(string) {})
	d.diag().want(t, 1, "fail")
	d.awaitVerdicts("fail: fail", func(string) {})

	d.diag("--thresholds", "earlier=0.6").want(t, 0, "pass")
	d.awaitVerdicts("pass: pass", func(string) {})
	d.diag("--forget-speeds").want(t, 0, "pass")
	d.diag().want(t, 0, "pass")

	// With nothing else to go by, the memory bus still shows a GPU at a third of its speed.
	n.Set(firstBus, "speed", 33)
	d.diag("--forget-speeds").wantTest(t, 0, "bandwidth", "fail", "memory_bandwidth is 30 % of what the device's attributes allow")
}

func TestOneGPUIsComparedWithItsTwinsSavedResults(t *testing.T) {
	t.Parallel()
	n := nvidiaTestNode(t, 2)
	n.Set(firstBus+1, "speed", 70)
	d := n.start(t)
	d.diag("--gpus", "0").want(t, 0, "pass")
	d.diag("--gpus", "1").wantTest(t, 0, "load", "fail", "70 % of that of the node's other GPUs")
}

func TestDiagRefusesABusyGPUUnlessForced(t *testing.T) {
	t.Parallel()
	n := nvidiaTestNode(t, 1)
	d := n.start(t)
	n.Set(firstBus, "flip", 1)
	d.diag().want(t, 1, "fail")
	n.Set(firstBus, "flip", 0)

	n.nvml.Set("desktop_processes", 3)
	out := d.diag()
	out.want(t, 2, "could_not_test")
	out.wantTest(t, 0, "memory", "could_not_test", "busy with 3 processes; --force")
	d.diag("--last").want(t, 1, "fail")

	// Beside a job it is slow by rights, and a pass says too little to end a failure.
	n.Set(firstBus, "speed", 10)
	d.diag("--force").want(t, 0, "pass")
	d.awaitVerdicts("fail: fail", func(string) {})
}

// testers returns the daemon's workers that run kernels.
func (d *daemon) testers() (pids []int) {
	d.t.Helper()
	all, err := procfs.AllProcs()
	if err != nil {
		d.t.Fatal(err)
	}
	for _, p := range all {
		stat, _ := p.Stat()
		words, _ := p.CmdLine()
		if stat.PPID == d.cmd.Process.Pid && (slices.Contains(words, "cuda") || slices.Contains(words, "hip-kernels")) {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

func (d *daemon) wantNoTester() {
	d.t.Helper()
	if pids := d.testers(); len(pids) > 0 {
		d.t.Errorf("the workers %v still hold the GPUs", pids)
	}
}

// burnIn is a `rdcd diag` that has reached its load.
type burnIn struct {
	*exec.Cmd
	output syncBuffer
}

func (d *daemon) startBurnIn(duration string) *burnIn {
	d.t.Helper()
	b := &burnIn{Cmd: exec.CommandContext(d.t.Context(), binary, "diag", "-s", d.socket, "--duration", duration)}
	b.Stdout = &b.output
	b.Stderr = &b.output
	if err := b.Start(); err != nil {
		d.t.Fatal(err)
	}
	d.eventually(func() error {
		if !strings.Contains(b.output.String(), "load ...") {
			return fmt.Errorf("the load has not begun:\n%s", b.output.String())
		}
		return nil
	})
	if len(d.testers()) != 1 {
		d.t.Fatalf("the testers are %v", d.testers())
	}
	return b
}

func (b *burnIn) want(t *testing.T, code int, text string) {
	t.Helper()
	_ = b.Wait() // its status is checked next
	if b.ProcessState.ExitCode() != code || !strings.Contains(b.output.String(), text) {
		t.Errorf("want status %d and %q; got %v and:\n%s", code, text, b.ProcessState, b.output.String())
	}
}

func TestABurnInGivesWayAndFreesItsGPU(t *testing.T) {
	t.Parallel()
	n := nvidiaTestNode(t, 1)
	d := n.start(t)
	awaitFree := func() {
		t.Helper()
		d.eventually(func() error {
			text, _ := d.get("/metrics")
			if pids := d.testers(); len(pids) > 0 || strings.Contains(text, "rdcd_gpu_diag_running") {
				return fmt.Errorf("the test goes on, in %v", pids)
			}
			return nil
		})
	}

	b := d.startBurnIn("1h")
	d.awaitMetric(1, "rdcd_gpu_diag_running")
	d.diag().wantTest(t, 0, "memory", "could_not_test", "another test is running")
	_ = b.Process.Signal(os.Interrupt)
	b.want(t, 2, "interrupted")
	awaitFree()

	b = d.startBurnIn("1h")
	_ = b.Process.Kill()
	b.want(t, -1, "")
	awaitFree()

	b = d.startBurnIn("1h")
	d.cli("pause")
	d.wantNoTester()
	b.want(t, 2, "the daemon is paused")
	d.cli("resume")
	d.awaitVerdicts("pass: pass", func(string) {})

	b = d.startBurnIn("1h")
	n.nvml.Set("desktop_processes", 2)
	b.want(t, 2, "another process began to use")
	d.wantNoTester()
	d.diag("--last").want(t, 2, "")
}

func TestTheLoadFailsOnNewErrors(t *testing.T) {
	t.Parallel()
	n := amdTestNode(t, 1)
	d := n.start(t)
	b := d.startBurnIn("3s")
	n.gpus[0].Write("ras/umc_err_count", "ue: 1\nce: 207\n")
	b.want(t, 1, "new uncorrectable errors: 1; new corrected errors: 200")
}

func TestDiagRunsWithoutADaemon(t *testing.T) {
	onBothRuntimes(t, func(t *testing.T, newNode func(*testing.T, int) *testNode) {
		n := newNode(t, 2)
		n.Set(firstBus+1, "wrong", 1)
		cmd := exec.CommandContext(t.Context(), binary, "diag", "--standalone", "--duration", "1ms")
		cmd.Env = slices.Concat(cleanEnviron(), []string{"RDCD_DISABLED_SOURCES=" + systemSources, "RDCD_HOST_ROOT=" + t.TempDir()}, n.env)
		out, _ := cmd.Output()
		if first, _, _ := strings.Cut(string(out), "\n"); cmd.ProcessState.ExitCode() != 1 || first != "FAIL: 0000:07:00.0 compute,load" {
			t.Errorf("%v, with:\n%s", cmd.ProcessState, out)
		}
	})
}

func TestAMDsClientRunsTheTests(t *testing.T) {
	t.Parallel()
	n := amdTestNode(t, 1)
	n.Set(firstBus, "flip", 1)
	d := n.start(t, "-u", "-a", "127.0.0.1")
	statuses := func(c rdcClient) (byTest map[string]uint32) {
		stream, err := c.DiagnosticRun(t.Context(), &rdc.DiagnosticRunRequest{GroupId: c.group("g", 0), Level: 2})
		for err == nil && byTest == nil {
			var reply *rdc.DiagnosticRunResponse
			if reply, err = stream.Recv(); reply.GetResponse() == nil {
				continue
			}
			byTest = map[string]uint32{}
			for _, result := range reply.GetResponse().GetDiagInfo() {
				byTest[result.GetTestCase().String()] = result.GetStatus()
			}
		}
		return byTest
	}
	const passed, skipped, failed = 0, 1, 3
	if got := statuses(d.rdc()); got["SYS_MEM_CHECK"] != failed || got["COMPUTE_QUEUE"] != passed || got["RVS_MEMBW"] != failed {
		t.Errorf("an operator got %v", got)
	}
	anyone := rdcClient{rdc.NewRdcAPIClient(d.dialWith(d.grpc, insecure.NewCredentials())), t}
	if got := statuses(anyone); got["SYS_MEM_CHECK"] != skipped {
		t.Errorf("another caller got %v", got)
	}
}

func TestTheEpilogFailsOnlyForAFailedGPU(t *testing.T) {
	t.Parallel()
	n := nvidiaTestNode(t, 3)
	n.Set(firstBus+1, "flip", 1)
	n.Set(firstBus+2, "taken", 90)
	root := t.TempDir()
	dir := allocation.Dir(filepath.Join(root, allocation.DefaultDir))
	if err := os.MkdirAll(string(dir), 0o755); err != nil {
		t.Fatal(err)
	}
	d := n.start(t, "--host-root", root)
	for id, gpus := range map[string][]allocation.GPU{"7": {{Index: 0}, {Index: 2}}, "8": {{Index: 1}}} {
		if err := dir.Write(allocation.Allocation{JobID: id, GPUs: gpus, Start: time.Now()}); err != nil {
			t.Fatal(err)
		}
		d.awaitMetric(1, "rdcd_gpu_workload_info", "job_id", id, "gpu", fmt.Sprint(gpus[0].Index))
		epilog := exec.CommandContext(t.Context(), binary, "slurm", "epilog", "-s", d.socket, "--allocation-dir", string(dir), "--reports", filepath.Join(root, "reports"))
		epilog.Env = []string{"SLURM_JOB_ID=" + id}
		if out, err := epilog.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	// Slurm's numbers for the GPUs are not rdcd's here. Job 9 has no record.
	for _, c := range []struct {
		job, slurmGPUs string
		status         int
		output         string
	}{
		{"6", "", 0, ""},
		{"7", "1,2", 0, "0000:08:00.0"},
		{"8", "0", 1, "0000:07:00.0"},
		{"9", "1", 0, "slurm/9"},
	} {
		epilog := exec.CommandContext(t.Context(), filepath.Join(testenv.Root(), "deploy/slurm/diag-epilog"))
		epilog.Env = []string{"RDCD=" + binary, "RDCD_SERVER=" + d.socket, "SLURM_JOB_ID=" + c.job, "SLURM_JOB_GPUS=" + c.slurmGPUs}
		out, _ := epilog.CombinedOutput()
		if epilog.ProcessState.ExitCode() != c.status || !strings.Contains(string(out), c.output) {
			t.Errorf("after job %s: %v, with:\n%s", c.job, epilog.ProcessState, out)
		}
	}
}

func TestMistakesInCallingDiagAreNoVerdict(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	for cause, args := range map[string][]string{
		"no device 9":             {"--gpus", "9"},
		"--gpus is empty":         {"--gpus", ""},
		"unexpected argument":     {"3"},
		"cannot go with --gpus":   {"--job", "7", "--gpus", "0"},
		"the longest is 24h":      {"--duration", "25h"},
		"use a share from 0 to 1": {"--thresholds", "memory=80%"},
		"there is no threshold":   {"--thresholds", "speed=1"},
		"unknown flag":            {"--level", "3"},
		"no daemon at":            {"-s", closedPort(t)},
	} {
		if r := run(t, append([]string{"diag", "-s", d.socket}, args...)...); r.code != 2 || !strings.Contains(r.stderr, cause) {
			t.Errorf("%q: want status 2 and %q; got %+v", args, cause, r)
		}
	}
	stream, err := rdcdv1.NewDiagServiceClient(d.dialWith(d.grpc, insecure.NewCredentials())).RunTests(t.Context(), &rdcdv1.RunTestsRequest{})
	if err == nil {
		_, err = stream.Recv()
	}
	if status.Code(err) != codes.PermissionDenied {
		t.Errorf("a caller who is no operator got %v", err)
	}
}

func TestDiagInTheDemo(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	d.diag().want(t, 2, strings.Repeat("could_not_test ", 7)+"pass")
	out := d.diag("--gpus", "3,7")
	out.want(t, 2, "could_not_test pass")
	if !out.Simulated || !strings.HasPrefix(d.cli("diag", "--last"), "PASS: 1 GPU passed every test; simulated\n") {
		t.Error("the results are not labelled as simulated")
	}
	d.awaitMetric(1, "rdcd_gpu_fault", "rule", "thermal_throttling")
	out = d.diag("--gpus", "3", "--force", "--duration", "2s")
	out.want(t, 1, "fail")
	out.wantTest(t, 0, "memory", "fail", "simulated")
	out.wantTest(t, 0, "load", "fail", "heat slowed it for [34][0-9] % of the load")
}
