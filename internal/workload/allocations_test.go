package workload

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/workload/allocation"
	"github.com/rdcd/rdcd/internal/workload/kubelettest"
)

func TestSlurmsDeviceFilesResolve(t *testing.T) {
	root := tree(t, map[string]string{"proc/driver/nvidia-caps/mig-minors": "config 1\ngpu1/gi7/access 201\ngpu1/gi7/ci0/access 202\n"})
	for files, want := range map[string]device.Key{
		"/dev/dri/renderD131": key(1, 1), "/dev/nvidia0": key(4, -1), "": key(2, -1),
		"/dev/nvidia1 /dev/nvidia-caps/nvidia-cap201 /dev/nvidia-caps/nvidia-cap202": key(3, 2),
	} {
		if got, ok := (resolver{root: root, devices: node}).allocated(allocation.GPU{Index: 2, Files: strings.Fields(files)}); !ok || got != want {
			t.Errorf("%q: got %v, want %v", files, got, want)
		}
	}
}

func TestAnAllocationIsHeldUntilItEndsAndOnlyRootCanMakeOne(t *testing.T) {
	p := newPrologFiles(tree(t, map[string]string{"run/exporter/2": `{"SLURM_JOB_ID": "7"}`}), nil)
	a := allocation.Allocation{JobID: "7", User: "u", Partition: "gpu", Start: time.Now(), GPUs: []allocation.GPU{{Files: []string{"/dev/dri/renderD136"}}}}
	write := func() pollResult {
		t.Helper()
		if err := p.dir.Write(a); err != nil {
			t.Fatal(err)
		}
		return p.poll(t.Context(), node)
	}
	found := write()
	found.processes = []ownedProcess{{device: key(5, -1), Process: Process{PID: 5}, owner: Workload{JobID: "7", User: "u"}}}
	if got, want := summary(join(found)), "2=7,u,gpu* 5=7,u,gpu[5]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	a.End = a.Start.Add(time.Minute)
	found = write()
	if len(found.allocations) != 0 || len(found.ended) != 1 || !found.ended[0].End.Equal(a.End) || &found.ended[0] != &write().ended[0] {
		t.Errorf("after the epilog: %+v", found)
	}
	if err := os.Chmod(string(p.dir), 0o777); err != nil {
		t.Fatal(err)
	}
	if found = write(); len(found.ended) != 0 || !strings.Contains(found.detail, "other users can write") {
		t.Errorf("in a directory open to all: %+v", found)
	}
}

func TestWorkloadsStayWhereTheyAreWhenAGPUIsLost(t *testing.T) {
	root := tree(t, map[string]string{
		"run/exporter/0": "7", "run/exporter/1": "8",
		"sys/class/drm/card4/device": "->../../../devices/0000:06:00.0", "sys/devices/0000:06:00.0/vendor": "",
	})
	k := kubelettest.Start(t, []*podresources.PodResources{kubelettest.Pod("a", "i", "card4-0"), kubelettest.Pod("b", "n", "MIG-y")}...)
	tracker := New(Options{HostRoot: root, KubeletSocket: k.Socket, Log: zap.NewNop()})
	isLost := func(a device.Address) bool { return a.Bus == 3 || a.Bus == 6 }
	for _, devices := range [][]device.Device{node, slices.DeleteFunc(slices.Clone(node), func(d device.Device) bool { return isLost(d.PCI) })} {
		for _, f := range tracker.feeds {
			f.SetDevices(devices)
			f.pollOnce(t.Context())
		}
		if got, want := summary(tracker.Uses()), "3=7* 3/2=b* 4=8* 6=a*"; got != want {
			t.Errorf("with %d devices: got %s, want %s", len(devices), got, want)
		}
		if err := os.RemoveAll(root + "/sys"); err != nil {
			t.Fatal(err)
		}
	}
	if shown := ByDevice(tracker.Uses(), isLost)[key(3, -1)]; len(shown) != 2 {
		t.Errorf("the lost GPU shows %d workloads, and not its partition's too", len(shown))
	}
}

func TestJobsOfOtherSchedulersAreFoundAndCannotBeMadeUp(t *testing.T) {
	unit := func(uid int) string {
		return fmt.Sprintf("/user.slice/user-%d.slice/user@%[1]d.service/app.slice/imp-shell-1-fpUt87KFAo.service", uid)
	}
	for cgroup, want := range map[string]string{
		"/pbs_jobs.service/jobid/1234.server": "pbs 1234", "/pbs_jobs.service/jobid/1234[5].a.b/child": "pbs 1234[5]",
		"/lsf/east/job.77.4242.1600000000": "lsf 77", "/lsf/east/job.77[3].4242.1600000000": "lsf 77[3]",
		unit(500): "flux fpUt87KFAo", unit(1000): " ", "/user.slice/user-1000.slice/user@1000.service/lsf/east/job.77.1.1": " ",
	} {
		files := map[string]string{"etc/passwd": "flux:x:500:500::/:\n"}
		process(files, 10, 9, 1000, cgroup)
		process(files, 9, 1, 1000, "/")
		uses := join(newProcessScan(tree(t, files), []source.Component{lister{{Device: key(2, -1), PID: 10}}}).poll(t.Context(), node))
		if got := string(uses[0].Details.Scheduler) + " " + uses[0].JobID; got != want || !slices.Equal(uses[0].Processes[0].Ancestors, []int{9, 1}) {
			t.Errorf("%s: got %+v, want %q", cgroup, uses, want)
		}
	}
}
