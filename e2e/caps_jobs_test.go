package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/api/proto/rdc"
	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
)

func (d *daemon) startJobAs(uid int, id string) error {
	conn := d.dialAs(uid)
	defer conn.Close()
	return errorOf(rdcdv1.NewJobServiceClient(conn).StartJob(d.t.Context(), &rdcdv1.StartJobRequest{Id: id}))
}

// awaitLimit is showsLimit for a limit that the daemon reaches in its own time.
func (d *daemon) awaitLimit(name string) {
	d.t.Helper()
	d.awaitMetric(1, "rdcd_finding", "code", "limit_"+name)
	d.showsLimit(name)
}

func TestUsersWhoLeaveJobsRunningLockNobodyOut(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root, to be other users")
	}
	d := start(t, "--demo")
	const firstUID, newcomer = 62000, 62100
	for n := range 8 * 16 {
		if err := d.startJobAs(firstUID+n/16, fmt.Sprint("left-", n)); err != nil {
			t.Fatal(err)
		}
	}
	if err := d.startJobAs(firstUID, "one more"); err == nil || !strings.Contains(err.Error(), "has 16 running jobs") {
		t.Errorf("a seventeenth job: %v", err)
	}
	for n := range 3 {
		if err := d.startJobAs(newcomer, fmt.Sprint("new-", n)); (err == nil) != (n < 2) {
			t.Errorf("the newcomer's job %d: %v", n, err)
		}
	}
	d.cli("job", "start", "the operator's")
	d.awaitLimit("running_jobs")
}

func TestThousandsOfProcessesHideNoJobAndFalsifyNoSum(t *testing.T) {
	host := amdgputest.NewHost(t)
	host.AddGPU("0000:01:00.0", amdgputest.MI300X()).SetNodes(amdgputest.Node{GPUID: 100, GFXTarget: 90402, ComputeUnits: 304})
	addProcess := func(pid, job int) {
		host.Write(fmt.Sprintf("sys/class/kfd/kfd/proc/%d/vram_100", pid), "1000\n")
		host.Write(fmt.Sprintf("proc/%d/cgroup", pid), fmt.Sprintf("0::/system.slice/slurmstepd.scope/job_%d/step_0/user/task_0\n", job))
	}
	const crowd = 4200
	for n := range crowd {
		addProcess(10_000+n, 1)
	}
	addProcess(90_000, 2)
	addProcess(90_001, 2)
	d := start(t, "--host-root", host.Root)

	d.awaitMetric(2000, "rdcd_gpu_workload_memory_bytes", "job_id", "2")
	d.awaitMetric(1, "rdcd_gpu_workload_info", "job_id", "1")
	if got := d.scrape().Find("rdcd_gpu_workload_memory_bytes", "job_id", "1"); len(got) != 0 {
		t.Errorf("a sum that lacks a part: %v", got)
	}
	d.awaitLimit("process_pairs")
	d.awaitLimit("job_processes")
	if jobs := d.cli("job", "list"); !strings.Contains(jobs, "slurm/1") || !strings.Contains(jobs, "slurm/2") {
		t.Errorf("the jobs are:\n%s", jobs)
	}

	for n := range crowd - 10 {
		if err := os.RemoveAll(filepath.Join(host.Root, "sys/class/kfd/kfd/proc", fmt.Sprint(10_000+n))); err != nil {
			t.Fatal(err)
		}
	}
	d.awaitMetric(10_000, "rdcd_gpu_workload_memory_bytes", "job_id", "1")
	d.eventually(func() error {
		if found := d.scrape().Find("rdcd_finding", "code", "limit_process_pairs"); len(found) > 0 {
			return fmt.Errorf("the finding remains: %v", found)
		}
		return nil
	})
}

func TestAChangeIsRefusedEveryTimeOnceTheStateFileIsDamagedInUse(t *testing.T) {
	host, _ := rdcHost(t, 1, "SPX")
	dir := t.TempDir()
	d := start(t, "--host-root", host.Root, "--state-dir", dir)
	d.cli("job", "start", "before")
	if err := os.Truncate(filepath.Join(dir, "state.db"), 100); err != nil {
		t.Fatal(err)
	}
	const refused = 12
	for range 3 {
		for _, change := range [][]string{{"start", "after"}, {"stop", "before"}, {"remove", "before"}} {
			if r := run(t, "job", change[0], change[1], "--server", d.socket); r.code == 0 || !strings.Contains(r.stderr, "could not be saved") {
				t.Errorf("%q: got %+v", change, r)
			}
		}
		wantStatus(t, refused)(d.rdc().CreateGpuGroup(t.Context(), &rdc.CreateGpuGroupRequest{GroupName: "unsaved"}))
	}
	d.awaitMetric(1, "rdcd_finding", "code", "state_damaged")
	if jobs := d.cli("job", "list"); !strings.Contains(jobs, "before") || strings.Contains(jobs, "after") {
		t.Errorf("the jobs are:\n%s", jobs)
	}
}

func TestJobStartWarnsWhenTheDaemonBeganWithoutItsStateFile(t *testing.T) {
	dir := t.TempDir()
	saveFile(t, filepath.Join(dir, "state.db"), []byte("not a database"))
	d := start(t, "--demo", "--state-dir", dir)
	d.awaitMetric(1, "rdcd_finding", "code", "state_damaged")
	if r := run(t, "job", "start", "unsaved", "--server", d.socket); r.code != 0 || !strings.Contains(r.stderr, "will not survive a restart") {
		t.Errorf("got %+v", r)
	}
}
