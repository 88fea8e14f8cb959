package workload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/procfs"
	"go.uber.org/zap"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/workload/kubelettest"
)

func key(bus uint8, partition int32) device.Key {
	return device.Key{PCI: device.Address{Bus: bus}, Partition: partition}
}

// node has AMD GPUs at buses 1 (in two partitions) and 2, NVIDIA's at 3 (with a
// MIG instance), 4 and 5, and Intel's at 6.
var node = []device.Device{
	{Key: key(1, -1), Vendor: device.AMD},
	{Key: key(1, 0), Vendor: device.AMD, RenderMinor: device.Some(128)},
	{Key: key(1, 1), Vendor: device.AMD, RenderMinor: device.Some(131)},
	{Key: key(2, -1), Vendor: device.AMD, RenderMinor: device.Some(136)},
	{Key: key(3, -1), Vendor: device.NVIDIA, UUID: "GPU-x", NVIDIAMinor: device.Some(1)},
	{Key: key(3, 2), Vendor: device.NVIDIA, UUID: "MIG-y", MIGInstance: device.Some(7), ComputePartition: "1g.10gb"},
	{Key: key(4, -1), Vendor: device.NVIDIA, UUID: "GPU-z", NVIDIAMinor: device.Some(0)},
	{Key: key(5, -1), Vendor: device.NVIDIA, NVIDIAMinor: device.Some(2)},
	{Key: key(6, -1), Vendor: device.Intel},
}

func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// summary spells uses as "bus/partition=owner[pid ...]", with a star if allocated.
func summary(uses []Use) string {
	var words []string
	for _, u := range uses {
		word := fmt.Sprintf("%d/%d=%s", u.Device.PCI.Bus, u.Device.Partition, strings.Join(strings.Fields(u.Pod+" "+u.JobID+" "+u.User+" "+u.JobPartition), ","))
		if u.Allocated {
			word += "*"
		}
		parts := []string{strings.Replace(word, "/-1", "", 1)}
		for _, p := range u.Processes {
			parts = append(parts, fmt.Sprintf("[%d%s]", p.PID, p.Name))
		}
		words = append(words, strings.Join(parts, ""))
	}
	return strings.Join(words, " ")
}

func TestEveryPluginsAndDriversIDsResolve(t *testing.T) {
	root := tree(t, map[string]string{
		"sys/devices/platform/amdgpu_xcp_30/drm/renderD131/dev": "", "sys/devices/platform/amdgpu_xcp_31/drm/renderD132/dev": "",
		"sys/class/drm/card4/device": "->../../../devices/0000:06:00.0", "sys/devices/0000:06:00.0/vendor": "",
	})
	plugin := func(ids ...string) *podresources.PodResources {
		return kubelettest.Pod("p", "example.com/renamed", ids...)
	}
	claim := func(vendor, name string) *podresources.PodResources {
		return kubelettest.Claimant("p", "gpu."+vendor+".com", name)
	}
	for want, pods := range map[string][]*podresources.PodResources{
		"1/0=p*": {plugin("0000:01:00.0"), claim("amd", "gpu-0-128")},
		"1/1=p*": {plugin("amdgpu_xcp_30"), claim("amd", "gpu-3-131")},
		"1=p*":   {claim("amd", "gpu-0-cpx-nps4")},
		"2=p*":   {plugin("0000:02:00.0"), claim("amd", "gpu-8-136"), claim("amd", "gpu-1-spx-nps1")},
		"3=p*":   {plugin("GPU-x"), plugin("GPU-x::0", "GPU-x::3"), plugin("nvidia1"), plugin("nvidia1/vgpu1"), claim("nvidia", "gpu-1-mig-2g20gb-14-0")},
		"3/2=p*": {plugin("MIG-y"), plugin("MIG-y::7"), plugin("MIG-GPU-x/7/0"), plugin("nvidia1/gi7"), plugin("nvidia1/gi7/vgpu1"), claim("nvidia", "gpu-1-mig-1g10gb-19-4")},
		"4=p*":   {claim("nvidia", "gpu-0")},
		"5=p*":   {claim("nvidia", "gpu-2")},
		"6=p*":   {plugin("card4-0"), claim("intel", "0000-06-00-0-0x56c0")},
		// Network cards, a monitor, an idle partition stub, and a minor number that no GPU has.
		"": {plugin("0000:09:00.0", "all", "amdgpu_xcp_31", "GPU-q", "nvidia0/gi7", ""), claim("nvidia", "gpu-3"), claim("amd", "gpu-9-cpx-nps1"), claim("other", "gpu-0-128")},
	} {
		for _, pod := range pods {
			reply := &podresources.ListPodResourcesResponse{PodResources: []*podresources.PodResources{pod}}
			if got := summary(allocations(reply, resolver{root: root, devices: node})); got != want {
				t.Errorf("%v: got %q, want %q", pod.GetContainers()[0], got, want)
			}
		}
	}
}

func TestAKubeletReplyOfSixMegabytesIsAccepted(t *testing.T) {
	k := kubelettest.Start(t, kubelettest.Pod("a", "nvidia.com/gpu.shared", "GPU-x::0"), kubelettest.Pod("b", "nvidia.com/gpu.shared", "GPU-x::1"),
		kubelettest.Pod("big", "example.com/nic", strings.Repeat("n", 6<<20)))
	found := kubelet{socket: k.Socket}.poll(t.Context(), node)
	if got := summary(join(found)); found.state != source.Ready || got != "3=a* 3=b*" {
		t.Errorf("got %q; %v: %s", got, found.state, found.detail)
	}
	k.Stop()
	found = (kubelet{socket: k.Socket}).poll(t.Context(), node)
	if found.state != source.NotInstalled || !strings.Contains(found.detail, k.Socket) {
		t.Errorf("with no socket: %v: %s", found.state, found.detail)
	}
}

func TestAFeedsLastAnswerOutlastsARestartButNotAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker, begun := New(Options{Log: zap.NewNop()}), time.Now()
		f := tracker.feeds[0]
		f.poll = func(ctx context.Context, _ []device.Device) pollResult {
			if time.Since(begun) > 0 {
				<-ctx.Done()
				return pollResult{state: source.InitFailed}
			}
			return pollResult{state: source.Ready, allocations: []Use{{Device: key(2, -1), Workload: Workload{Pod: "a"}}}}
		}
		go f.Run(t.Context(), func() {})
		for _, want := range []string{"2=a", ""} {
			time.Sleep(20 * time.Second)
			if summary(tracker.Uses()) != want || f.Describe().State != source.InitFailed {
				t.Errorf("after %v: %q, %v", time.Since(begun), summary(tracker.Uses()), f.Describe().State)
			}
		}
	})
}

func TestCgroupsOfEverySlurmLayoutAndPodDriver(t *testing.T) {
	const uid = "0a1b2c3d-0000-4000-8000-0123456789ab"
	const scope = "0::/system.slice/slurmstepd.scope/"
	for text, want := range map[string]placement{
		"9:cpuset:/\n4:memory:/slurm/uid_1000/job_123/step_0/task_0\n":          {job: "123"},
		"3:freezer:/slurm_node7/uid_1000/job_123/step_batch":                    {job: "123"},
		scope + "job_123/step_extern/user/task_special":                         {job: "123"},
		"0::/system.slice/node7_slurmstepd.scope/job_123/step_0/user/task_0":    {job: "123"},
		"0::/../../../system.slice/slurmstepd.scope/job_123/step_0/user/task_0": {job: "123"},
		scope + "job_123/step_0/slurm":                                          {job: "123", daemon: true},
		scope + "sEKNKTV3WPV500/step_0/user/task_0":                             {job: "sEKNKTV3WPV500", step: "/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0"},
		scope + "system": {},
		"0::/user.slice/user-1000.slice/user@1000.service/slurm/job_123":                                           {},
		"0::/kubepods/burstable/pod" + uid + "/abcdef":                                                             {podUID: uid},
		"0::/../../kubepods-besteffort-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice/cri-containerd-ab.scope": {podUID: uid},
	} {
		p := newProcessScan(tree(t, map[string]string{"proc/5/cgroup": text}), nil).process(5)
		if got := p.placement(); got != want {
			t.Errorf("%q: got %+v, want %+v", text, got, want)
		}
	}
}

func FuzzParsers(f *testing.F) {
	f.Add("/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/slurm")
	f.Add(`{"SLURM_JOB_ID":"7"}`)
	f.Add("MIG-GPU-x/7/0")
	f.Fuzz(func(t *testing.T, text string) {
		if p := placementOf([]procfs.Cgroup{{Path: text}}); !strings.Contains(text, p.job) {
			t.Errorf("job %q is not in %q", p.job, text)
		}
		jobs, _ := parseMapping(text)
		for _, job := range jobs {
			if job.JobID == "" {
				t.Errorf("%q gives a job with no id", text)
			}
		}
		resolver{devices: node}.pluginDevice(text)
	})
}

type lister []source.Process

func (lister) Describe() source.Description { return source.Description{Devices: node} }

func (l lister) Capabilities() source.Capabilities {
	calls := source.Handlers{}
	source.ListProcesses.Handle(calls, func(context.Context, source.None) ([]source.Process, error) { return l, nil })
	return source.Capabilities{Calls: calls}
}

func process(files map[string]string, pid, parent, uid int, cgroup string) {
	files[fmt.Sprintf("proc/%d/status", pid)] = fmt.Sprintf("Name:\tpy\nPPid:\t%d\nUid:\t%d\t0\t0\t0\n", parent, uid)
	files[fmt.Sprintf("proc/%d/stat", pid)] = fmt.Sprintf("%d (py) S %d%s\n", pid, parent, strings.Repeat(" 0", 48))
	files[fmt.Sprintf("proc/%d/cgroup", pid)] = "0::" + cgroup + "\n"
}

func TestAJobIsOnTheGPUThatItsProcessUses(t *testing.T) {
	const scope = "/system.slice/slurmstepd.scope/"
	files := map[string]string{
		"etc/passwd": "root:x:0:0::/:\nuser-a:x:1000:1000::/:\n", "proc/10/environ": "CUDA_VISIBLE_DEVICES=128\x00SLURM_JOB_ID=1\x00",
		"sys/fs/cgroup" + scope + "sEKNKTV3WPV500/step_0/slurm/cgroup.procs": "9\n", "proc/9/cmdline": "slurmstepd: [123.0]\x00",
		"proc/20/cmdline": "slurmstepd: [456.batch]", "proc/21/cmdline": "slurmstepd: [666.0]",
	}
	process(files, 10, 1, 1000, scope+"sEKNKTV3WPV500/step_0/user/task_0")
	process(files, 20, 1, 0, scope+"sAAAAAAAAAAAAA/step_batch/slurm")
	process(files, 21, 20, 1001, scope+"sAAAAAAAAAAAAA/step_batch/user/task_0")
	process(files, 22, 21, 1001, scope+"sAAAAAAAAAAAAA/step_batch/user/task_0")
	process(files, 30, 1, 1000, scope+"sBBBBBBBBBBBBB/step_0/user/task_0")
	process(files, 40, 1, 1000, "/user.slice/session-1.scope")
	process(files, 60, os.Getpid(), 0, "/")
	files["proc/60/status"] = "Name:\trdcd-worker\n"
	var listed lister
	for pid, bus := range map[int]uint8{10: 2, 22: 3, 30: 4, 40: 5, 50: 6, 60: 6} {
		listed = append(listed, source.Process{Device: key(bus, -1), PID: pid})
	}
	found := newProcessScan(tree(t, files), []source.Component{listed}).poll(t.Context(), node)
	if got, want := summary(join(found)), "2=123,user-a[10py] 3=456,1001[22py] 4=sBBBBBBBBBBBBB,user-a[30py] 5=user-a[40py] 6=[50]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAPodsProcessesJoinItOnlyWhereThatIsCertain(t *testing.T) {
	allocated := func(bus uint8, pod string) Use {
		return Use{Device: key(bus, -1), Workload: Workload{Namespace: "ml", Pod: pod, Container: "main"}, Allocated: true}
	}
	uid := func(n int) string { return fmt.Sprintf("%08d-0000-4000-8000-0123456789ab", n) }
	files := map[string]string{"var/log/pods/ml_e_" + uid(5) + "/main/0.log": ""}
	var listed lister
	for i, bus := range []uint8{2, 3, 4, 4, 5} {
		process(files, i+1, 0, 0, "/kubepods/pod"+uid(i+1)+"/c")
		listed = append(listed, source.Process{Device: key(bus, -1), PID: i + 1})
	}
	found := newProcessScan(tree(t, files), []source.Component{listed}).poll(t.Context(), node)
	found.allocations = []Use{allocated(2, "a"), allocated(3, "b"), allocated(3, "c"), allocated(4, "d"), allocated(5, "e"), allocated(5, "f")}
	if got, want := summary(join(found)), "2=a*[1py] 3=[2py] 3=b* 3=c* 4=[3py][4py] 4=d* 5=e*[5py] 5=f*"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestPrologFilesShowAGPUThatIsAllocatedAndIdle(t *testing.T) {
	root := tree(t, map[string]string{
		"run/exporter/1":   `{"SLURM_JOB_ID": "7", "SLURM_JOB_USER": "user-b", "SLURM_JOB_PARTITION": "gpu", "CUDA_VISIBLE_DEVICES": ""}`,
		"run/exporter/2":   "\ufeff{\"SLURM_JOB_ID\": 8}\r\n",
		"run/exporter/0.7": "9\r\n\r\n10\r\n", "run/exporter/0": `{"SLURM_JOB_ID": "`, "run/exporter/notes": "x y", "run/exporter/3": "->/etc/passwd",
	})
	if err := syscall.Mkfifo(filepath.Join(root, "run/exporter/4"), 0o600); err != nil {
		t.Fatal(err)
	}
	found := mappings{root: root}.poll(t.Context(), node)
	found.processes = []ownedProcess{{device: key(2, -1), Process: Process{PID: 5}, owner: Workload{JobID: "8", User: "user-c"}}}
	if got, want := summary(join(found)), "1/1=7,user-b,gpu* 2=8,user-c*[5] 3/2=10* 3/2=9*"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if found.state != source.Ready || !strings.Contains(found.detail, "exporter/0: not a JSON object") {
		t.Errorf("%v: %s", found.state, found.detail)
	}
}
