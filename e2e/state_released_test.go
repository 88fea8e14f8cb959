package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/workload/kubelettest"
)

// releasedStateDir holds a state file that the released daemon wrote, and what that
// daemon answered about it. Its README says how they were made.
const releasedStateDir = "testdata/state-63508b7"

const secondHalfOfGPU1 = 1<<27 | 1<<11 | 1

// releasedQuestions are the commands whose answers cannot change with time.
var releasedQuestions = []string{
	"job get ended", "job get owned", "job get pod/ml/finished", "incidents 1", "incidents 2",
}

// releasedNode is the node that the file was written on. GPU 1 has two partitions,
// a Slurm job uses GPU 2, and a fourth GPU is expected but missing.
func releasedNode(t *testing.T) (gpus []*amdgputest.GPU, stateDir string, args []string) {
	t.Setenv("TZ", "UTC")
	host := amdgputest.NewHost(t)
	for n := range 3 {
		id := amdgputest.Files{"unique_id": fmt.Sprintf("%016x\n", 0xa0+n)}
		gpus = append(gpus, host.AddGPU(fmt.Sprintf("0000:1%d:00.0", n), healthyFiles(), amdgputest.PowerCaps(), id))
	}
	gpus[0].Repartition("SPX")
	gpus[1].Repartition("DPX")
	gpus[2].SetNodes(amdgputest.Node{GPUID: 777, GFXTarget: 90402, ComputeUnits: 304})
	host.Write("sys/class/kfd/kfd/proc/10/vram_777", "200000000\n")
	host.Write("proc/10/status", "Name:\ttrain\nUid:\t1000\t1000\t1000\t1000\n")
	host.Write("proc/10/cgroup", "0::/system.slice/slurmstepd.scope/job_123/step_0/user/task_0\n")
	stateDir = t.TempDir()
	return gpus, stateDir, []string{
		"--host-root", host.Root, "--state-dir", stateDir, "--allow-control", "--expected-gpus", "4", "--health-thresholds", "silence=1s",
	}
}

func giveTwoGPUsErrors(gpus []*amdgputest.GPU) {
	gpus[0].Write("ras/umc_err_count", errorCounts(1))
	gpus[2].Write("ras/umc_err_count", errorCounts(2))
}

func TestAStateFileOfTheReleaseOpensWhole(t *testing.T) {
	gpus, stateDir, args := releasedNode(t)
	giveTwoGPUsErrors(gpus)
	unzipped, err := gzip.NewReader(bytes.NewReader(readCertFile(t, releasedStateDir, "state.db.gz")))
	if err != nil {
		t.Fatal(err)
	}
	content, err := io.ReadAll(unzipped)
	if err != nil {
		t.Fatal(err)
	}
	saveFile(t, filepath.Join(stateDir, "state.db"), content)
	before := storedRecords(t, stateDir)
	wantTables := []string{"acknowledgements", "field_groups", "gpu_groups", "group_settings", "incidents", "jobs", "last_ids", "power_caps", "watches"}
	if got := slices.Sorted(maps.Keys(before)); !slices.Equal(got, wantTables) {
		t.Fatalf("the fixture has the tables %v", got)
	}

	d := start(t, args...)
	wantReleasedGroups(d.rdc())
	d.eventually(d.rdc().reads(0, 300, 140_000_000))
	d.eventually(capsAre(gpus, 600, 600, 750))
	newCapClient(d).get(600)
	wantReleasedJobs(d)
	// GPU 0's errors and the missing GPU are acknowledged.
	d.awaitHealth(1, "FAIL: 0000:12:00.0 uncorrectable_errors\n", "the node has 3 of its 4 GPUs", "acknowledged")
	var answers map[string]json.RawMessage
	if err := json.Unmarshal(readCertFile(t, releasedStateDir, "answers.json"), &answers); err != nil {
		t.Fatal(err)
	}
	for _, question := range releasedQuestions {
		if got := d.ask(question); !includesJSON(got, answers[question]) {
			t.Errorf("%s:\ngot  %s\nwant %s", question, got, answers[question])
		}
	}
	d.stop(syscall.SIGTERM)

	after := storedRecords(t, stateDir)
	for table, records := range before {
		for key, record := range records {
			now, kept := after[table][key]
			moves := table == "last_ids" || table == "jobs" && !bytes.Contains(record, []byte(`"end":`))
			if !kept || !moves && !includesJSON(now, record) {
				t.Errorf("record %q of %s:\ngot  %s\nwant %s", key, table, now, record)
			}
		}
	}
	for id, record := range before["jobs"] {
		wantJobContinued(t, record, after["jobs"][id])
	}
}

func wantReleasedGroups(c rdcClient) {
	t, ctx := c.t, c.t.Context()
	if got := c.groups(); !slices.Equal(got, []uint32{1, 2}) {
		t.Errorf("the groups are %v", got)
	}
	for id, want := range map[uint32]string{1: fmt.Sprint("train", []uint32{secondHalfOfGPU1, 0}), 2: "rdci-dmon-group[2]"} {
		info, err := c.GetGpuGroupInfo(ctx, &rdc.GetGpuGroupInfoRequest{GroupId: id})
		if got := fmt.Sprint(info.GetGroupName(), info.GetEntityIds()); got != want {
			t.Errorf("group %d is %s (%v), want %s", id, got, err, want)
		}
	}
	for id, want := range map[uint32]string{1: "power[300 201]", 2: "rdci-dmon-field-group[500]"} {
		info, err := c.GetFieldGroupInfo(ctx, &rdc.GetFieldGroupInfoRequest{FieldGroupId: id})
		if got := fmt.Sprint(info.GetFiledGroupName(), info.GetFieldIds()); got != want {
			t.Errorf("field group %d is %s (%v), want %s", id, got, err, want)
		}
	}
	// Group 3 of each kind was destroyed, and its id is not given again.
	if gpuGroup, fieldGroup := c.group("next"), c.fieldGroup("next", 300); gpuGroup != 4 || fieldGroup != 4 {
		t.Errorf("the next ids are %d and %d", gpuGroup, fieldGroup)
	}
	const watchedAlready = 7
	wantStatus(t, watchedAlready)(c.WatchFields(ctx, watchRequest(1, 1)))
	wantStatus(t, watchedAlready)(c.WatchFields(ctx, watchRequest(2, 2)))
	policy, err := c.GetPolicy(ctx, &rdc.GetPolicyRequest{GroupId: 1})
	want := thermalPolicy(1, rdc.Policy_ACTION_NONE).GetPolicy().GetCondition()
	if got := policy.GetResponse().GetPolicies(); len(got) != 1 || got[0].GetCondition().String() != want.String() {
		t.Errorf("the policies are %v (%v)", got, err)
	}
	if watched, err := c.GetHealth(ctx, &rdc.GetHealthRequest{GroupId: 1}); watched.GetComponents() != 0x33 {
		t.Errorf("the health watch is %v (%v)", watched, err)
	}
}

func wantReleasedJobs(d *daemon) {
	for id, devices := range map[string]int{"running": 2, "slurm/123": 1} {
		d.eventually(func() error {
			if report := parseJob(d.t, string(d.ask("job get "+id))); report.State != "running" || len(report.Devices) != devices || report.Energy == 0 {
				return fmt.Errorf("job %s is %+v", id, report)
			}
			return nil
		})
	}
}

// wantJobContinued checks that a job has all its samples, and one more gap if it was running.
func wantJobContinued(t *testing.T, before, after json.RawMessage) {
	var was, is struct {
		ID      string
		End     time.Time
		Gaps    int
		Devices []struct {
			Power struct{ Samples int } `json:"power_watts"`
		}
	}
	if json.Unmarshal(before, &was) != nil || json.Unmarshal(after, &is) != nil || len(is.Devices) != len(was.Devices) {
		t.Fatalf("%s became %s", before, after)
	}
	for i := range was.Devices {
		if is.Devices[i].Power.Samples < was.Devices[i].Power.Samples || was.End.IsZero() && is.Gaps != was.Gaps+1 {
			t.Errorf("%+v became %+v", was, is)
		}
	}
}

func (d *daemon) ask(command string) json.RawMessage {
	d.t.Helper()
	return json.RawMessage(d.cli(append(strings.Fields(command), "--output", "json")...))
}

// includesJSON reports whether got is want, but for members that objects have gained.
func includesJSON(got, want json.RawMessage) bool {
	var gotObject, wantObject map[string]json.RawMessage
	if json.Unmarshal(got, &gotObject) == nil && json.Unmarshal(want, &wantObject) == nil {
		for name, value := range wantObject {
			if !includesJSON(gotObject[name], value) {
				return false
			}
		}
		return true
	}
	var gotArray, wantArray []json.RawMessage
	if json.Unmarshal(got, &gotArray) == nil && json.Unmarshal(want, &wantArray) == nil {
		return slices.EqualFunc(gotArray, wantArray, includesJSON)
	}
	return len(want) > 0 && bytes.Equal(got, want)
}

// storedRecords reads a state file, by table and key, without the daemon's code.
func storedRecords(t *testing.T, stateDir string) map[string]map[string]json.RawMessage {
	db, err := bolt.Open(filepath.Join(stateDir, "state.db"), 0o600, &bolt.Options{ReadOnly: true})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	tables := map[string]map[string]json.RawMessage{}
	err = db.View(func(tx *bolt.Tx) error {
		return tx.ForEach(func(table []byte, bucket *bolt.Bucket) error {
			records := map[string]json.RawMessage{}
			tables[string(table)] = records
			return bucket.ForEach(func(key, record []byte) error {
				records[string(key)] = bytes.Clone(record)
				return nil
			})
		})
	})
	if err != nil {
		t.Fatal(err)
	}
	delete(tables, ".format")
	return tables
}

// TestWriteTheReleasedState makes the fixture, with the binary under test.
func TestWriteTheReleasedState(t *testing.T) {
	if os.Getenv("RDCD_WRITE_RELEASED_STATE") == "" {
		t.Skip("it rewrites a fixture; see " + releasedStateDir)
	}
	gpus, stateDir, args := releasedNode(t)
	kubelet := kubelettest.Start(t, kubelettest.Pod("finished", "amd.com/gpu", "0000:10:00.0"))
	d := start(t, append(args, "--kubelet-socket", kubelet.Socket)...)
	c, ctx := d.rdc(), t.Context()
	c.watch(c.group("train", secondHalfOfGPU1, 0), c.fieldGroup("power", 300, 201))
	c.watch(c.group("rdci-dmon-group", 2), c.fieldGroup("rdci-dmon-field-group", 500))
	wantStatus(t, 0)(c.DestroyGpuGroup(ctx, &rdc.DestroyGpuGroupRequest{GroupId: c.group("destroyed")}))
	wantStatus(t, 0)(c.DestroyFieldGroup(ctx, &rdc.DestroyFieldGroupRequest{FieldGroupId: c.fieldGroup("destroyed", 300)}))
	wantStatus(t, 0)(c.SetPolicy(ctx, thermalPolicy(1, rdc.Policy_ACTION_NONE)))
	wantStatus(t, 0)(c.SetHealth(ctx, &rdc.SetHealthRequest{GroupId: 1, Components: 0x33}))
	caps := newCapClient(d)
	caps.want(0, caps.set(600))

	wantStatus(t, 0)(c.StartJobStats(ctx, &rdc.StartJobStatsRequest{GroupId: 1, JobId: "running"}))
	d.cli("job", "start", "ended")
	if err := os.Chmod(filepath.Dir(d.socket), 0o755); err != nil {
		t.Fatal(err)
	}
	owned := exec.Command(binary, "job", "run", "--server", d.socket, "--id", "owned", "--gpus", "2", "sleep", "4")
	owned.Dir = "/"
	owned.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if out, err := owned.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	gpus[0].Write("aer_dev_correctable", "TOTAL_ERR_COR 1\n") // an event for an incident to record
	d.cli("dmon", "--fields", "300", "--interval", "1s", "--count", "12")
	giveTwoGPUsErrors(gpus)
	d.awaitHealth(1, "0000:10:00.0 uncorrectable_errors", "0000:12:00.0 uncorrectable_errors", "3 of its 4")
	d.cli("health", "ack", "0000:10:00.0")
	d.cli("health", "ack", "node")
	d.cli("job", "stop", "ended")
	kubelet.SetPods()
	time.Sleep(30 * time.Second) // the kubelet's next poll, and the wait for a pod to return

	d.stop(syscall.SIGTERM)
	content := readCertFile(t, stateDir, "state.db")

	// The answers come from the file too: in memory, lengths go by the monotonic clock.
	d = start(t, args...)
	answers := map[string]json.RawMessage{}
	for _, question := range releasedQuestions {
		answers[question] = d.ask(question)
	}
	text, err := json.Marshal(answers)
	if err != nil {
		t.Fatal(err)
	}
	saveFile(t, filepath.Join(releasedStateDir, "answers.json"), text)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write(content) // a Buffer takes everything
	zipper.Close()
	saveFile(t, filepath.Join(releasedStateDir, "state.db.gz"), zipped.Bytes())
}
