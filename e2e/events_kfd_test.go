package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/api/proto/rdc"
	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/kfd/kfdtest"
)

// countHolders returns a function that says how often a file has been opened, and
// how many of those are still open.
func countHolders(t *testing.T, path string) func() (opened, open int) {
	t.Helper()
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err == nil {
		t.Cleanup(func() { unix.Close(fd) })
		_, err = unix.InotifyAddWatch(fd, path, unix.IN_OPEN|unix.IN_CLOSE)
	}
	if err != nil {
		t.Fatal(err)
	}
	var opens, closes int
	return func() (int, int) {
		var event [unix.SizeofInotifyEvent]byte
		for n, _ := unix.Read(fd, event[:]); n > 0; n, _ = unix.Read(fd, event[:]) {
			if event[4]&unix.IN_OPEN != 0 {
				opens++
			} else {
				closes++
			}
		}
		return opens, opens - closes
	}
}

func TestKFDsEventsArePagedAndItsNodeIsHeldOnlyWhileTheyAreWatched(t *testing.T) {
	t.Parallel()
	host := amdgputest.NewHost(t)
	host.AddGPU("0000:0c:00.0", amdgputest.MI300X()).Repartition("DPX")
	host.AddGPU("0000:22:00.0", amdgputest.MI300X()).Repartition("SPX") // which the double refuses
	double := kfdtest.Build(t, host.Root, 1000, 1001)
	holders := countHolders(t, double.Node)
	d := startWith(t, []string{"LD_PRELOAD=" + double.Library, "RDCD_DISABLED_SOURCES=nvml,levelzero,sysman"}, "--host-root", host.Root)
	api, own, ctx := rdc.NewRdcAPIClient(d.dial()), rdcdv1.NewTelemetryServiceClient(d.dial()), t.Context()
	released := func() error {
		status, err := own.GetStatus(ctx, &rdcdv1.GetStatusRequest{})
		alive := slices.ContainsFunc(status.GetSources(), func(s *rdcdv1.Source) bool { return s.GetName() == "kfd" && s.GetPid() > 0 })
		if _, open := holders(); err != nil || open > 0 || alive {
			return fmt.Errorf("%d hold the node, worker alive: %t, %w", open, alive, err)
		}
		return nil
	}
	d.awaitMetric(1, "rdcd_source_state", "source", "kfd", "state", "ready")
	d.eventually(released)
	if opened, _ := holders(); opened > 0 {
		t.Fatal("the node was opened with no event watched")
	}

	const vmFault, preReset, processStart = 2000, 2002, 2011
	gpus, err1 := api.CreateGpuGroup(ctx, &rdc.CreateGpuGroupRequest{GroupName: "all"})
	fields, err2 := api.CreateFieldGroup(ctx, &rdc.CreateFieldGroupRequest{FieldGroupName: "events", FieldIds: []uint32{vmFault, preReset, processStart}})
	_, err3 := api.WatchFields(ctx, &rdc.WatchFieldsRequest{
		GroupId: gpus.GetGroupId(), FieldGroupId: fields.GetFieldGroupId(), UpdateFreq: 1e6, MaxKeepAge: 61, MaxKeepSamples: 10,
	})
	if err := errors.Join(err1, err2, err3); err != nil {
		t.Fatal(err)
	}
	since := map[uint32]uint64{}
	expect := func(id uint32, want ...string) {
		t.Helper()
		var got []string
		d.eventually(func() error {
			for {
				reply, err := api.GetFieldSince(ctx, &rdc.GetFieldSinceRequest{FieldId: id, SinceTimeStamp: since[id]})
				switch {
				case err != nil || reply.GetStatus() != 0 && reply.GetStatus() != 6:
					t.Fatalf("%v, %v", reply, err)
				case reply.GetStatus() == 0:
					got, since[id] = append(got, reply.GetStr()), reply.GetNextSinceTimeStamp()
				case len(got) < len(want):
					return fmt.Errorf("field %d gave only %q", id, got)
				default:
					return nil
				}
			}
		})
		if !slices.Equal(got, want) {
			t.Errorf("field %d gave %q, want %q", id, got, want)
		}
	}
	double.AwaitMask(1000, "8000000000000805")
	double.AwaitMask(1001, "8000000000000801")
	expect(vmFault)
	if lines := d.dmon("2000"); !strings.Contains(fmt.Sprint(lines), "no such event") || !strings.Contains(fmt.Sprint(lines), "invalid argument") {
		t.Errorf("a quiet GPU and a refused one read %+v", lines)
	}

	var faults []string
	for i := range 300 {
		faults = append(faults, fmt.Sprintf("%x:train", 1000+i/2))
	}
	double.Emit(1000, "3 1 job hang\n2 400:1\n")
	double.Emit(1001, "3 1 job hang\n1 "+strings.Join(faults, "\n1 ")+"\nc 3e8 python3\n")
	expect(vmFault, faults...)
	expect(processStart, "PID: 1000  task: python3")
	expect(preReset, "1 job hang")
	if _, open := holders(); open != 1 {
		t.Errorf("%d hold the node during a watch", open)
	}

	d.cli("pause")
	if err := released(); err != nil {
		t.Errorf("while paused: %v", err)
	}
	d.cli("resume")
	double.AwaitMask(1000, "8000000000000805")
	double.Emit(1000, "1 7:after\n")
	expect(vmFault, "7:after")

	if _, err := api.UnWatchFields(ctx, &rdc.UnWatchFieldsRequest{GroupId: gpus.GetGroupId(), FieldGroupId: fields.GetFieldGroupId()}); err != nil {
		t.Fatal(err)
	}
	d.eventually(released)
}
