package e2e

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/rdc/policy"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

func healthyHost(t *testing.T, count int) (host *amdgputest.Host, gpus []*amdgputest.GPU) {
	host, gpus = fabricHost(t, count)
	host.Write("sys/class/kfd/kfd/proc/.keep", "")
	for _, gpu := range gpus {
		for name, content := range healthyFiles() {
			gpu.Write(name, content)
		}
	}
	return host, gpus
}

func diagnosableHost(t *testing.T) string {
	host, _ := healthyHost(t, 2)
	return host.Root
}

// loosenDiagnostics drops the texts, the order of GPUs, and the skipped tests, which AMD's RDC leaves out.
func loosenDiagnostics(reply proto.Message) {
	run, ok := reply.(*rdc.DiagnosticRunResponse)
	if !ok || run.GetResponse() == nil {
		return
	}
	all := run.GetResponse()
	listed := len(all.GetDiagInfo())
	all.DiagInfo = slices.DeleteFunc(all.GetDiagInfo(), func(r *rdc.DiagnosticTestResult) bool { return r.GetStatus() == 1 })
	all.ResultsCount -= uint32(listed - len(all.GetDiagInfo()))
	for _, result := range all.GetDiagInfo() {
		result.Info = ""
		slices.SortFunc(result.GetGpuResults(), func(a, b *rdc.DiagnosticPerGpuResult) int { return cmp.Compare(a.GetGpuIndex(), b.GetGpuIndex()) })
	}
}

func TestTheRecordedHealthIncidentsGetEquivalentAnswers(t *testing.T) {
	t.Parallel()
	host, gpus := healthyHost(t, 5)
	injected := false
	conversation{
		file: "health-incidents",
		loosen: func(reply proto.Message) {
			if checked, ok := reply.(*rdc.CheckHealthResponse); ok {
				for _, incident := range checked.GetResponse().GetIncidents() {
					incident.Error.Msg = ""
				}
			}
		},
		after: func(method string) {
			if method != rdc.RdcAPI_SetHealth_FullMethodName || injected {
				return
			}
			injected = true
			gpus[1].Write("gpu_metrics", healthTable(amdgputest.Members{gpumetrics.PCIeReplays: {20}}))
			gpus[2].Write("ras/umc_err_count", errorCounts(2))
			gpus[2].Write("ras/gpu_vram_bad_pages", badPages(1, "P"))
			gpus[3].Write("gpu_metrics", healthTable(amdgputest.Members{gpumetrics.PPTResidency: {500}, gpumetrics.SocketThermalResidency: {500}}))
			gpus[4].Write("ras/xgmi_wafl_err_count", errorCounts(1))
		},
	}.replay(t, "--host-root", host.Root)
}

func TestDiagnosticsFailWhatIsWrongAndSkipWhatTheyCannotCheck(t *testing.T) {
	t.Parallel()
	host, gpus := healthyHost(t, 2)
	gpus[1].Write(amdgputest.Hwmon+"temp2_input", "104000\n")
	host.AddGPU("0000:20:00.0", amdgputest.MI300X())
	c := start(t, "--host-root", host.Root).rdc()
	for _, test := range []struct {
		gpus   []uint32
		test   rdc.DiagnosticTestCaseRunRequest_TestCaseType
		result uint32
		text   string
	}{
		{[]uint32{0, 1}, rdc.DiagnosticTestCaseRunRequest_GPU_PARAMETERS, 3, "0000:11:00.0: junction 104 C, critical at 100 C"},
		{[]uint32{0, 2}, rdc.DiagnosticTestCaseRunRequest_GPU_PARAMETERS, 1, "no temperature with a limit"},
		{[]uint32{0, 2}, rdc.DiagnosticTestCaseRunRequest_NODE_TOPOLOGY, 3, "no known link to 0000:20:00.0"},
		{[]uint32{2}, rdc.DiagnosticTestCaseRunRequest_COMPUTE_PROCESS, 1, "cannot be counted"},
		{[]uint32{0}, rdc.DiagnosticTestCaseRunRequest_RVS_GST, 1, "libamdhip64.so is not installed"},
	} {
		stream, err := c.DiagnosticTestCaseRun(t.Context(), &rdc.DiagnosticTestCaseRunRequest{GroupId: c.group("g", test.gpus...), TestCase: test.test})
		if err != nil {
			t.Fatal(err)
		}
		reply, err := stream.Recv()
		if got := reply.GetResult(); err != nil || got.GetStatus() != test.result || !strings.Contains(got.GetDetails().GetMsg(), test.text) {
			t.Errorf("%v on %v: got %v, %v; want result %d and %q", test.test, test.gpus, reply, err, test.result, test.text)
		}
	}
}

func thermalPolicy(group uint32, action rdc.Policy_Action) *rdc.SetPolicyRequest {
	return &rdc.SetPolicyRequest{GroupId: group, Policy: &rdc.Policy{
		Condition: &rdc.PolicyCondition{Type: rdc.PolicyCondition_COND_THERMAL, Value: 90_000}, Action: action,
	}}
}

// register returns once the daemon has admitted or refused the client.
func (c rdcClient) register(ctx context.Context, group uint32) (rdc.RdcAPI_RegisterPolicyClient, error) {
	stream, err := c.RegisterPolicy(ctx, &rdc.RegisterPolicyRequest{GroupId: group})
	if err != nil {
		return nil, err
	}
	if header, _ := stream.Header(); len(header["rdc-policy-admission"]) == 0 {
		_, err = stream.Recv()
		return nil, fmt.Errorf("not admitted: %w", err)
	}
	return stream, nil
}

func TestAPolicySurvivesAKillTellsEveryClientAndEndsWithItsGroup(t *testing.T) {
	t.Parallel()
	host, gpus := healthyHost(t, 2)
	args, ctx := []string{"--host-root", host.Root, "--state-dir", t.TempDir()}, t.Context()
	d := start(t, args...)
	c := d.rdc()
	kept, doomed := c.group("kept", 0), c.group("doomed", 1)
	wantStatus(t, 1)(c.SetPolicy(ctx, thermalPolicy(doomed, rdc.Policy_ACTION_GPU_RESET)))
	wantStatus(t, 0)(c.SetPolicy(ctx, thermalPolicy(doomed, rdc.Policy_ACTION_NONE)))
	wantStatus(t, 0)(c.SetPolicy(ctx, thermalPolicy(kept, rdc.Policy_ACTION_NONE)))
	d.stop(syscall.SIGKILL)

	d = start(t, args...)
	c = d.rdc()
	register := func(group uint32) rdc.RdcAPI_RegisterPolicyClient {
		stream, err := d.rdc().register(ctx, group)
		if err != nil {
			t.Fatal(err)
		}
		return stream
	}
	wantNotice := func(stream rdc.RdcAPI_RegisterPolicyClient) {
		if notice, err := stream.Recv(); err != nil || notice.GetValue() != 95_000 || notice.GetGroupId() != kept {
			t.Fatalf("got %v, %v", notice, err)
		}
	}
	first, second, orphan := register(kept), register(kept), register(doomed)
	wantStatus(t, 0)(c.DestroyGpuGroup(ctx, &rdc.DestroyGpuGroupRequest{GroupId: doomed}))
	for _, gpu := range slices.Backward(gpus) {
		gpu.Write(amdgputest.Hwmon+"temp2_input", "95000\n")
	}
	wantNotice(first)
	wantNotice(second)
	wantNotice(register(kept))
	wantStatus(t, 6)(c.GetPolicy(ctx, &rdc.GetPolicyRequest{GroupId: doomed}))
	wantStatus(t, 0)(c.UnRegisterPolicy(ctx, &rdc.UnRegisterPolicyRequest{GroupId: doomed}))
	if notice, err := orphan.Recv(); err == nil {
		t.Errorf("a destroyed group's policy notified of %v", notice)
	}

	vanishing, vanish := context.WithCancel(ctx)
	defer vanish()
	for range policy.MaxListeners - 3 {
		if _, err := c.register(vanishing, kept); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := c.register(ctx, kept); err == nil {
		t.Error("a client past the limit was admitted")
	}
	vanish()
	d.eventually(func() error { _, err := c.register(ctx, kept); return err })
}
