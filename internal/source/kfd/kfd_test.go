package kfd

import (
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/kfd/kfdtest"
	"github.com/rdcd/rdcd/internal/testenv"
)

func TestTheArgumentsMatchTheKernelsHeader(t *testing.T) {
	testenv.CheckLayouts(t, "linux/kfd_ioctl.h", []testenv.Layout{{
		Go: reflect.TypeFor[smiEventsArgs](), C: "struct kfd_ioctl_smi_events_args",
		Members: map[string]string{"GPUID": "gpuid", "FD": "anon_fd"},
	}}, kfdtest.IncludeFlag())
}

func TestEachTypeOfMessageHasItsField(t *testing.T) {
	for line, want := range map[string]string{
		"1 3e8:python3":               "RDC_EVNT_NOTIF_VMFAULT 3e8:python3",
		"2 400:1f":                    "RDC_EVNT_NOTIF_THERMAL_THROTTLE 400:1f",
		"4 2 RAS error":               "RDC_EVNT_NOTIF_POST_RESET 2 RAS error",
		"9 9912 -71 a1b2 2":           "RDC_EVNT_NOTIF_QUEUE_EVICTION 9912 -71 a1b2 2",
		"b 9912 -71 @7f00(10) a1b2 0": "RDC_EVNT_NOTIF_UNMAP_FROM_GPU 9912 -71 @7f00(10) a1b2 0",
		"d 3e8 a b":                   "RDC_EVNT_NOTIF_PROCESS_END PID: 1000  task: a b",
		"e new":                       "", "0 none": "", "1": "", "": "",
	} {
		got := ""
		if id, text, ok := parseMessage(line); ok {
			got = id.String() + " " + text
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", line, got, want)
		}
	}
}

func FuzzParseMessage(f *testing.F) {
	f.Add("c 3e8 python3")
	f.Fuzz(func(t *testing.T, line string) {
		id, _, ok := parseMessage(line)
		if known, _ := field.ByID(id); ok && known.Kind != field.Event {
			t.Errorf("%q gives %v", line, id)
		}
	})
}

func TestAFloodIsBoundedAndPaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &listener{queues: map[field.ID]*queue{}}
		_, _ = l.drain(field.EventVMFault)
		l.receive(iotest.OneByteReader(strings.NewReader(strings.Repeat("1 3e8:a\n3 1\n", 5000))))
		for _, step := range []struct {
			wait time.Duration
			want int
		}{{100 * time.Millisecond, 100}, {time.Minute, maxQueued - 100}, {time.Minute, 0}} {
			time.Sleep(step.wait)
			if got, err := l.drain(field.EventVMFault); len(got) != step.want || err == nil {
				t.Errorf("%d messages, want %d and the stream's end: %v", len(got), step.want, err)
			}
		}
		s := &Source{gpus: map[device.Address]*listener{{}: l}}
		shown := s.Describe().Findings
		time.Sleep(lossShownFor)
		if later := s.Describe().Findings; len(shown) != 1 || len(later) != 0 {
			t.Errorf("the findings are %v, and later %v", shown, later)
		}
	})
}

func TestPrivateEventsAreDeniedWithoutCapSysAdmin(t *testing.T) {
	got, _ := new(Source).Read(t.Context(), []source.Pair{{Field: field.EventQueueEviction}, {Field: field.EventVMFault}}, nil)
	if len(got) != 2 || got[0].Value != needsAdmin || got[1].Value.Reason() != source.Unsupported {
		t.Errorf("got %v", got)
	}
}

func TestVMFaultsAreDeniedWithoutCapSysAdminUntilOneArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &listener{queues: map[field.ID]*queue{}}
		s := &Source{gpus: map[device.Address]*listener{{}: l}}
		read := func() []source.Sample {
			time.Sleep(time.Second)
			got, _ := s.Read(t.Context(), []source.Pair{{Field: field.EventVMFault}}, nil)
			return got
		}
		if got := read(); len(got) != 1 || got[0].Value != needsAdmin {
			t.Errorf("at first: %v", got)
		}
		l.push(field.EventVMFault, "7:train")
		if got := append(read(), read()...); len(got) != 1 || got[0].Value != source.Text("7:train") {
			t.Errorf("after a fault: %v", got)
		}
	})
}
