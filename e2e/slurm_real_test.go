package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/testenv"
)

const slurmConf = `ClusterName=test
SlurmctldHost=n1(127.0.0.1)
AuthType=auth/none
CredType=cred/none
# This is also how long a requeued job waits.
AuthInfo=cred_expire=5
SlurmUser=root
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/cgroup
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=sched_interval=1,batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
GresTypes=gpu,shard
NodeName=n1 NodeAddr=127.0.0.1 CPUs=16 Gres=gpu:3,shard:6
PartitionName=batch Nodes=n1 Default=YES
`

// Slurm's GPU 0 is the second by address, and its GPUs 1 and 2 are the halves of the first.
// Only the last has shards.
const gresConf = `Name=gpu File=/run/dri/renderD131 Flags=amd_gpu_env
Name=gpu File=/run/dri/renderD132 Flags=amd_gpu_env
Name=gpu File=/run/dri/renderD133 Flags=amd_gpu_env
Name=shard Count=6 File=/run/dri/renderD133
`

type slurmNode struct {
	*clusterNode
	*daemon
	t    *testing.T
	args []string
}

// startSlurm installs Slurm under /opt/slurm, and rdcd's scripts as docs/guide/slurm.md says.
func startSlurm(t *testing.T) *slurmNode {
	n := &slurmNode{clusterNode: newClusterNode(t, 2), t: t}
	node := func(id uint32) amdgputest.Node {
		return amdgputest.Node{GPUID: id, GFXTarget: 90402, ComputeUnits: 304}
	}
	// Render minors count the nodes made: there were two before these.
	n.gpus[0].SetNodes(node(1))
	n.gpus[1].SetNodes(node(100))
	n.gpus[0].Write("current_compute_partition", "DPX")
	n.gpus[0].SetNodes(node(101), node(102))

	sockets := shortTempDir(t)
	n.share("/run/rdcd-jobs")
	n.args = []string{
		"--host-root", n.host.Root, "--grpc-socket", sockets + "/rdcd.sock", "--state-dir", t.TempDir(),
		"--account-label", "--name-profiles", "rdcd,jobstats",
	}
	n.startDaemon()
	n.sh(`mkdir -p /opt/slurm/bin /opt/slurm/sbin /run/dri /var/spool/slurmctld /var/spool/slurmd
for name in sbatch srun squeue sinfo scontrol scancel; do mv /usr/bin/$name /opt/slurm/bin; done
for name in slurmd slurmctld; do mv /usr/sbin/$name-wlm /opt/slurm/sbin/$name; done
ln -s slurmstepd-wlm /usr/sbin/slurmstepd
for minor in 131 132 133; do mknod /run/dri/renderD$minor c 226 $minor; done`)
	n.sh(`cd "$1"`+"\n"+docBlock(t, "guide/slurm.md", "install "), filepath.Clean(testenv.Root()))
	n.write("/etc/default/rdcd-slurm", "\ufeffRDCD_SERVER="+n.socket+"\r\nARRAY_IDS=Yes\r\n") // as Notepad saves it
	n.write("/etc/slurm/slurm.conf", slurmConf+docBlock(t, "guide/slurm.md", "PrologFlags"))
	n.write("/etc/slurm/gres.conf", gresConf)
	n.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
	n.serve("slurmctld", "slurmctld -D")
	n.serve("slurmd", "slurmd -D")
	n.await("idle", "sinfo -h -o %T")
	return n
}

func (n *slurmNode) startDaemon() {
	n.daemon = start(n.t, n.args...)
	n.socket = n.args[3]
}

// submit starts a job that runs a script and then waits for finish. It returns the job's id.
func (n *slurmNode) submit(options, script string) string {
	n.t.Helper()
	return n.sh(`sbatch --parsable `+options+` --wrap "$1"`, script+`
touch started-$SLURM_JOB_ID; until [ -e finish ]; do sleep 0.1; done`)
}

func (n *slurmNode) awaitStart(id string) { n.await("", "test -e started-"+id) }

// finish ends every job, and waits for their epilogs.
func (n *slurmNode) finish() {
	n.t.Helper()
	n.sh("touch finish")
	n.await("", `test -z "$(squeue -h -t running,completing,configuring)"`)
	n.sh("rm -rf finish started-* /run/tree/sys/class/kfd/kfd/proc/[0-9]*")
}

type slurmRecord struct {
	ID, State, Account, Node string
	Seconds                  float64
	Gaps, Restarts           int
	User                     string
	Partition                string `json:"job_partition"`
	Devices                  []struct{ GPU int }
}

func (n *slurmNode) record(id string) slurmRecord {
	n.t.Helper()
	return decodeOutput[slurmRecord](n.t, n.cli("job", "get", id, "-o", "json"))
}

// reports returns the lines of the epilog's file that are about a job.
func (n *slurmNode) reports(id string) (records []slurmRecord) {
	for line := range strings.Lines(n.sh("cat /var/log/rdcd-jobs.jsonl")) {
		if r := decodeOutput[slurmRecord](n.t, line); r.ID == id {
			records = append(records, r)
		}
	}
	return records
}

func TestUnderARealSlurm(t *testing.T) {
	t.Parallel()
	n := startSlurm(t)
	// The steps share one cluster, and the last leaves it drained.
	n.idleJobHasOneRecord()
	n.partitionsAndShardsAreThoseThatSlurmGave()
	n.jobRunTakesTheAllocation()
	n.arrayTasksAndAUsersJobKeepTheirRecords()
	n.requeuedJobKeepsBothAttempts()
	n.jobsOutlastTheDaemon()
	n.failedGPURefusesAJobAndDrains()
}

func (n *slurmNode) idleJobHasOneRecord() {
	id := n.submit("--gres=gpu:1 --account=physics", "")
	n.awaitMetric(1, "rdcd_gpu_workload_info", "gpu", "1", "job_id", id, "user", "root", "job_partition", "batch", "account", "physics")
	n.awaitMetric(1, "nvidia_gpu_jobId", "minor_number", "1")
	if text := n.cli("ps"); !strings.Contains(text, "job "+id) || !strings.Contains(text, "no process") {
		n.t.Errorf("an idle allocation shows as\n%s", text)
	}
	n.awaitStart(id)
	n.finish()
	r := n.record(id)
	if r.ID != "slurm/"+id || r.State != "ended" || r.Account != "physics" || r.Node != "n1" || r.User != "root" || r.Partition != "batch" {
		n.t.Errorf("the record is %+v", r)
	}
	if all := decodeOutput[[]slurmRecord](n.t, n.cli("job", "list", "-o", "json")); len(all) != 1 || len(n.reports(id)) != 1 {
		n.t.Errorf("the records are %+v, and the reports %+v", all, n.reports(id))
	}
}

func (n *slurmNode) partitionsAndShardsAreThoseThatSlurmGave() {
	whole := n.submit("--gres=gpu:1", useGPU("100"))
	n.awaitStart(whole)
	half := n.submit("--gres=gpu:1", "")
	n.awaitStart(half)
	shards := []string{n.submit("--gres=shard:1", ""), n.submit("--gres=shard:1", "")}
	n.awaitMetric(0.5, "rdcd_gpu_workload_utilization_ratio", "gpu", "1", "job_id", whole, "utilization_method", "estimated")
	n.awaitMetric(1, "rdcd_gpu_workload_info", "gpu", "0", "partition", "0", "job_id", half)
	for _, id := range shards {
		n.awaitMetric(1, "rdcd_gpu_workload_info", "gpu", "0", "partition", "1", "job_id", id)
		n.awaitStart(id)
	}
	if uses := n.scrape().Find("rdcd_gpu_workload_info"); len(uses) != 4 {
		n.t.Errorf("four jobs show as %v", uses)
	}
	n.finish()
}

func (n *slurmNode) jobRunTakesTheAllocation() {
	n.sh(`RDCD_SERVER=$1 srun --gres=gpu:1 rdcd job run --id wrapped -- true`, n.socket)
	if r := n.record("wrapped"); len(r.Devices) != 1 || r.Devices[0].GPU != 1 {
		n.t.Errorf("the wrapped job has %+v", r.Devices)
	}
	n.finish()
}

func (n *slurmNode) arrayTasksAndAUsersJobKeepTheirRecords() {
	array := n.submit("--hold --array=0-1 --gres=gpu:1", "")
	n.sh(`chmod 755 "$(dirname "$1")"; setpriv --reuid=65534 --regid=65534 --clear-groups rdcd job start --server "$1" "$2"`, n.socket, array)
	n.sh("scontrol release " + array)
	n.await("2", "ls started-* | wc -l")
	n.finish()
	first, last := n.record(array+"_0"), n.record(array+"_1")
	if first.State != "ended" || last.ID != "slurm/"+array || first.ID == last.ID {
		n.t.Errorf("the tasks are %+v and %+v", first, last)
	}
	if got := n.reports(array); len(got) != 1 || got[0].User != "root" || len(got[0].Devices) != 1 {
		n.t.Errorf("with a user's job of the same name, the epilog reports %+v", got)
	}
}

func (n *slurmNode) requeuedJobKeepsBothAttempts() {
	id := n.submit("--gres=gpu:1", "")
	n.awaitStart(id)
	n.sh("scontrol requeue " + id)
	n.await("PENDING", "squeue -h -o %T -j "+id)
	n.sh("rm started-" + id)
	n.awaitStart(id)
	n.finish()
	listed := decodeOutput[[]slurmRecord](n.t, n.cli("job", "list", "slurm/"+id, "-o", "json"))
	if got := n.reports(id); len(listed) != 2 || len(got) != 2 || got[0].Restarts != 0 || got[1].Restarts != 1 {
		n.t.Errorf("the records are %+v, and the reports %+v", listed, got)
	}
}

func (n *slurmNode) jobsOutlastTheDaemon() {
	began := time.Now()
	cutShort := n.submit("--gres=gpu:1", "")
	n.awaitStart(cutShort)
	n.stop(syscall.SIGKILL)
	unseen := n.submit("--gres=gpu:1", "sleep 6") // a shorter time without samples is no gap
	n.awaitStart(unseen)
	n.finish()
	longest := time.Since(began).Seconds()
	n.startDaemon()
	n.sh("srun --gres=gpu:1 true") // its epilog reports the other two
	n.finish()
	for _, id := range []string{cutShort, unseen} {
		if got := n.reports(id); len(got) != 1 || got[0].State != "ended" || got[0].Gaps == 0 || got[0].Seconds > longest {
			n.t.Errorf("job %s, of %.1f s at most, is reported as %+v", id, longest, got)
		}
	}
	if left := n.sh("ls /run/rdcd-jobs"); left != "" {
		n.t.Errorf("reported allocations are left: %s", left)
	}
}

func (n *slurmNode) failedGPURefusesAJobAndDrains() {
	n.sh(`printf %s "$1" >>/etc/default/rdcd-slurm`, docBlock(n.t, "guide/slurm.md", "REFUSE_FAILED=true"))
	running := n.submit("--gres=gpu:2", "")
	n.awaitStart(running)
	n.gpus[0].Remove()
	n.awaitHealth(1, "FAIL")
	n.awaitMetric(0, "rdcd_gpu_up", "gpu", "0")
	n.cli("job", "get", running)
	for _, gpu := range []string{"0", "1"} {
		n.awaitMetric(1, "rdcd_gpu_workload_info", "gpu", gpu, "job_id", running)
	}
	n.finish()

	refused := n.submit("--gres=gpu:1", "")
	reason := fmt.Sprint("rdcd: FAIL: ", n.gpus[0].Address)
	n.await("drain", "sinfo -h -o %T")
	n.await("PENDING", "squeue -h -o %T -j "+refused)
	n.sh("test ! -e started-" + refused)
	n.sh("scancel " + refused)

	// slurmd runs the health check when it is reconfigured, and gives it no PATH.
	n.sh("scontrol update NodeName=n1 State=RESUME; sed -i 's/^HealthCheckInterval=.*/HealthCheckInterval=1/' /etc/slurm/slurm.conf; scontrol reconfigure")
	n.await(reason, "sinfo -h -o '%T %E'")
}
