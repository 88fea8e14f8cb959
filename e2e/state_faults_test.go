package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/api/proto/rdc"
)

func (d *daemon) kill() { d.stop(syscall.SIGKILL) }

func TestStoredGroupsAndWatchesFollowAGPUWhoseIndexShifts(t *testing.T) {
	host, gpus := rdcHost(t, 3, "SPX")
	args := []string{"--host-root", host.Root, "--state-dir", t.TempDir()}
	d := start(t, args...)
	c := d.rdc()
	group := c.group("train", 2, 0)
	c.watch(group, c.fieldGroup("power", 300))
	d.kill()

	gpus[0].Remove()
	d = start(t, args...)
	c = d.rdc()
	if got := c.members(group); !slices.Equal(got, []uint32{1}) {
		t.Errorf("the members are %v, want the last GPU under its new index", got)
	}
	d.eventually(c.reads(1, 300, 102_000_000))
	wantStatus(t, 6)(c.GetLatestFieldValue(t.Context(), &rdc.GetLatestFieldValueRequest{GpuIndex: 0, FieldId: 300}))
}

func TestADaemonThatCannotUseItsStateRunsFromMemoryAndSaysSo(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "state.db")
	wantMemory := func(stateDir, code string) {
		t.Helper()
		d := start(t, "--demo", "--state-dir", stateDir)
		d.awaitMetric(1, "rdcd_finding", "code", code)
		if out := d.cli("status"); !strings.Contains(out, "will not survive a restart: "+stateDir) {
			t.Errorf("the status is:\n%s", out)
		}
		if id := d.rdc().group("in memory", 0); id != 1 {
			t.Errorf("the first group is %d", id)
		}
		d.stop(syscall.SIGTERM)
	}
	first := start(t, "--demo", "--state-dir", dir)
	first.rdc().group("precious", 0)
	wantMemory(dir, "state_locked")
	wantMemory(filepath.Join(file, "below"), "state_unusable")
	first.kill()

	damaged := bytes.ReplaceAll(readCertFile(t, dir, "state.db"), []byte("precious"), []byte("previous"))
	saveFile(t, file, damaged)
	wantMemory(dir, "state_damaged")
	if !bytes.Equal(readCertFile(t, dir, "state.db"), damaged) {
		t.Error("the damaged file was changed")
	}
	if out := start(t, "--demo").cli("status"); !strings.Contains(out, "in memory only") {
		t.Errorf("without a directory the status is:\n%s", out)
	}
}

func TestAFullDiskRefusesChangesLosesNothingAndLeavesTelemetryAlone(t *testing.T) {
	host, _ := rdcHost(t, 1, "SPX")
	dir := t.TempDir()
	args := []string{"--host-root", host.Root, "--state-dir", dir}
	d := start(t, args...)
	c := d.rdc()
	c.watch(c.group("watched", 0), c.fieldGroup("power", 300))
	limit := func(bytes uint64) {
		if err := unix.Prlimit(d.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil); err != nil {
			t.Fatal(err)
		}
	}
	limit(uint64(2 * os.Getpagesize())) // the two headers, and no page of records
	wantStatus(t, 12)(c.CreateGpuGroup(t.Context(), &rdc.CreateGpuGroupRequest{GroupName: "refused"}))
	wantStatus(t, 12)(c.DestroyGpuGroup(t.Context(), &rdc.DestroyGpuGroupRequest{GroupId: 1}))
	d.awaitMetric(1, "rdcd_finding", "code", "state_write_failed")
	d.eventually(c.reads(0, 300, 100_000_000))
	if got := c.groups(); !slices.Equal(got, []uint32{1}) || !strings.Contains(d.log.String(), "free space") {
		t.Errorf("the groups are %v, or the log lacks the fix", got)
	}

	limit(unix.RLIM_INFINITY)
	c.group("accepted")
	d.eventually(func() error {
		if found := d.scrape().Find("rdcd_finding", "code", "state_write_failed"); len(found) > 0 {
			return fmt.Errorf("the finding remains: %v", found)
		}
		return nil
	})
	d.kill()
	if got := start(t, args...).rdc().groups(); !slices.Equal(got, []uint32{1, 2}) {
		t.Errorf("after a restart the groups are %v", got)
	}
}
