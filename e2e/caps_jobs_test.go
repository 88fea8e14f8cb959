package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/testenv"
)

// startJobAs runs `rdcd job start` as another user.
func (d *daemon) startJobAs(uid uint32, id string) error {
	cmd := exec.Command(binary, "job", "start", "--server", d.socket, "--gpus", "0", id)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// awaitLimit waits until a limit is in the metrics, and checks the status and the log.
func (d *daemon) awaitLimit(name string) {
	d.t.Helper()
	d.awaitMetric(1, "rdcd_finding", "code", "limit_"+name)
	if got := d.scrape().Find("rdcd_limit_reached_total", "limit", name); len(got) != 1 || strings.Count(d.log.String(), `"limit": "`+name+`"`) != 1 {
		d.t.Errorf("the metric is %v, or the log has not one line", got)
	}
}

func TestUsersWhoLeaveJobsRunningLockNobodyOut(t *testing.T) {
	testenv.Slow(t)
	if os.Geteuid() != 0 {
		t.Skip("needs root, to be other users")
	}
	d := start(t, "--demo")
	if err := os.Chmod(filepath.Dir(d.socket), 0o755); err != nil {
		t.Fatal(err)
	}
	const firstUID, newcomer = 62000, 62100
	for n := range uint32(8 * 16) {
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
	testenv.Slow(t)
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
