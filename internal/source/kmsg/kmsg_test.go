package kmsg

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// In a transcript, each line starts with its time in milliseconds, and A and B
// stand for the prefixes of two GPUs' lines.
var transcripts = []struct{ name, lines, want string }{
	{"a hang that ends in a reset", `
		0 A amdgpu: ring gfx_0.0.0 timeout, signaled seq=41, emitted seq=43
		1 A amdgpu:  Process train pid 7 thread train:cs0 pid 8
		2 A amdgpu: Starting gfx_0.0.0 ring reset
		3 A amdgpu: Ring gfx_0.0.0 reset failed
		4 A amdgpu: GPU reset begin!
		900 A amdgpu: GPU reset succeeded, trying to resume
		901 A amdgpu: ring gfx_0.0.0 uses VM inv eng 0 on hub 0
		950 A amdgpu: GPU reset(2) succeeded!`, "0c ring_timeout, 0c engine_reset, 0c reset, 0c recovery"},
	{"two resets that fail", `
		0 A GPU reset begin!. Source:  1
		5000 A GPU reset(1) failed with error -62
		5001 A GPU reset end with ret = -62
		5002 A GPU Recovery Failed: -62
		9000 A GPU reset begin!. Source:  1
		9900 A GPU reset(2) failed`, "0c reset, 0c reset_failed, 0c reset, 0c reset_failed"},
	{"a hive's reset", `
		0 A amdgpu: {3}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!
		1 A amdgpu: GPU reset begin!
		8000 A amdgpu: GPU reset(1) succeeded!
		8001 B amdgpu: GPU reset(1) succeeded!`, "0c ras_fatal, 0c reset, 0c recovery, 22 reset, 22 recovery"},
	{"an older kernel's timeouts", `
		0 [drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, but soft recovered
		60000 A amdgpu: GPU reset begin!
		70000 [drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring sdma0 timeout, signaled seq=5, emitted seq=7
		70001 B amdgpu: GPU reset begin!`, "0c reset, 22 ring_timeout, 22 reset"},
	{"bursts of page faults", `
		0 A amdgpu: [gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3 pasid:32771)
		0 A amdgpu:   in page starting at address 0x00007f0000001000 from IH client 0x1b (UTCL2)
		1 A amdgpu: [gfxhub0] no-retry page fault (src_id:0 ring:24 vmid:3 pasid:32771)
		2 B [mmhub] page fault (src_id:0 ring:8 vmid:1 pasid:10)
		5000 A amdgpu: GPU fault detected: 146 0x0000480c for process a pid 1 thread a pid 1`, "0c page_fault, 22 page_fault, 0c page_fault"},
	{"poison and heat", `
		0 A {14}Poison is created
		1 A {15}poison is consumed by client 12, kick off gpu reset flow
		2 B amdgpu: WARN: GPU thermal throttling temperature reached, expect performance decrease. HBM.`, "0c ras_poison, 0c ras_poison, 22 thermal_throttle"},
	{"Xids", `
		0 NVRM: Xid (PCI:0000:3b:00): 13, pid=9, name=a, Graphics SM Warp Exception
		1 NVRM: Xid (PCI:0000:3b:00): 13, pid=9, name=a, Graphics Exception: ESR 0x504730=0xc000e
		2 NVRM: Xid (PCI:0000:3b:00 GPU-I:05): 94, pid=9, Contained: CE User Channel
		3 NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.`, "3b xid13, 3b xid94, 3b xid79"},
	{"the other forms of an Xid", `
		0 NVRM: Xid (0000:3b:00): 8, Channel 00000001
		1 NVRM: Xid (PCI:0000:3b:00): 62,
		2 NVRM: Xid (PCI:0000:3b:00): 61
		3 NVRM: Xid (PCI:0000:3b:00 GPU-I:01 GPU-CI:00): 43, pid='<unknown>', name=<unknown>, Ch 8`, "3b xid8, 3b xid62, 3b xid61, 3b xid43"},
	{"a fatal link error just after a mild one", `
		0 NVRM: Xid (PCI:0000:3b:00): 145, RLW_RX Nonfatal XC0 i0 Link 00 (0x1 0x1)
		1 NVRM: Xid (PCI:0000:3b:00): 145, RLW_RX Fatal XC0 i0 Link 00 (0x1 0x2)`, "3b xid145, 3b xid145"},
	{"GPUs that leave the bus", `
		0 NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.
		1 NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.
		2 NVRM: GPU 0000:3c:00.0: GPU has fallen off the bus.
		3 NVRM: The NVIDIA GPU 0000:3d:00.0\x0aNVRM: (PCI ID: 10de:2330) installed in this system has\x0aNVRM: fallen off the bus and is not responding to commands.
		4 NVRM: The NVIDIA GPU 0000:3e:00.0
		4 NVRM: (PCI ID: 10de:2330) installed in this system has
		4 NVRM: fallen off the bus and is not responding to commands.`, "3b xid79, 3c device_lost, 3d device_lost, 3e device_lost"},
	{"an NVSwitch's error", `
		0 nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up
		1 nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Severity 1 Engine instance 30 Sub-engine instance 00
		2 nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Data {0x10000000, 0x10000000}`, "05 sxid20034"},
	{"a complaint that goes on, and comes back after a reset", `
		0 A MES failed to respond to msg=REMOVE_QUEUE
		40000 A MES failed to respond to msg=REMOVE_QUEUE
		80000 A MES failed to respond to msg=REMOVE_QUEUE
		80001 A GPU reset begin!
		81000 A GPU reset(1) succeeded!
		82000 A MES failed to respond to msg=REMOVE_QUEUE`, "0c hang, 0c hang, 0c reset, 0c recovery, 0c hang"},
	{"a total that is printed at each reading", `
		0 A 1 uncorrectable hardware errors detected in umc block
		1 A GPU reset begin!
		9000 A GPU reset(1) succeeded!
		100000 A 1 uncorrectable hardware errors detected in umc block
		110000 A 2 uncorrectable hardware errors detected in umc block`, "0c ras_uncorrectable, 0c reset, 0c recovery, 0c ras_uncorrectable"},
	{"a driver that starts at the second try", `
		0 amdgpu: probe of 0000:0c:00.0 failed with error -110
		1 [drm] Initialized amdgpu 3.49.0 20150101 for 0000:22:00.0 on minor 1
		9000 [drm] Initialized amdgpu 3.49.0 20150101 for 0000:0c:00.0 on minor 0`, "0c start_failed, 0c recovery"},
	{"messages that are only quoted", `
		0 A amdgpu:  Process GPU reset begin! pid 7 thread x pid 8
		1 audit: name="amdgpu 0000:0c:00.0: GPU reset begin!"`, ""},
}

var prefixes = strings.NewReplacer(" A ", " amdgpu 0000:0c:00.0: ", " B ", " amdgpu 0000:22:00.0: ")

func summary(events []source.Event) string {
	var words []string
	for _, e := range events {
		word := fmt.Sprintf("%02x %s", e.Device.PCI.Bus, e.Kind)
		if e.Code != 0 {
			word += fmt.Sprint(e.Code)
		}
		if e.Past {
			word += " (past)"
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}

func manyGPUs() (device.Address, bool) { return device.Address{}, false }

func TestEachHappeningIsOneEventOfItsGPU(t *testing.T) {
	for _, c := range transcripts {
		var events []source.Event
		m := newMatcher(manyGPUs)
		for line := range strings.Lines(strings.TrimSpace(c.lines)) {
			ms, text, _ := strings.Cut(prefixes.Replace(strings.TrimSpace(line)), " ")
			r, _ := parseRecord("3,1," + ms + "000,-;" + text + "\n")
			events = append(events, m.match(r)...)
		}
		if got := summary(events); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestANamelessTimeoutBelongsToTheOnlyGPU(t *testing.T) {
	m := newMatcher(func() (device.Address, bool) { return device.Address{Bus: 3}, true })
	if got := summary(m.match(record{text: "[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring gfx timeout, but soft recovered"})); got != "03 ring_timeout" {
		t.Errorf("got %q", got)
	}
}

const reset = ",-;amdgpu 0000:0c:00.0: amdgpu: GPU reset begin!\n SUBSYSTEM=pci\n DEVICE=+pci:0000:0c:00.0\n"

func TestTheLogIsFollowedFromItsPast(t *testing.T) {
	for name, create := range map[string]func(string) error{
		"file": func(path string) error { return os.WriteFile(path, nil, 0o644) },
		"pipe": func(path string) error { return unix.Mkfifo(path, 0o644) },
	} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { follow(t, create) }) })
	}
}

func follow(t *testing.T, create func(path string) error) {
	root := t.TempDir()
	path, s, events := filepath.Join(root, "dev/kmsg"), New(root, zap.NewNop()), make(chan source.Event, 10)
	s.SendEventsTo(func(e source.Event) { events <- e })
	go s.Run(t.Context(), func() {})
	synctest.Wait()
	if s.Describe().State != source.NotInstalled {
		t.Errorf("with no log: %+v", s.Describe())
	}
	if err := errors.Join(os.Mkdir(filepath.Dir(path), 0o755), create(path)); err != nil {
		t.Fatal(err)
	}
	log, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	for _, step := range []struct{ text, want, detail string }{
		{"6,500,1" + reset, "0c reset (past)", ""},
		{"14,501,2" + reset, "", ""}, // a program wrote it
		{"6,502,3" + reset[:20], "", ""},
		{reset[20:], "0c reset", ""},
		{"6,503,4,-;" + strings.Repeat("x", 3*maxRecord) + "\n6,511,5" + reset, "0c reset", "overwrote 7 records"},
	} {
		if _, err := log.WriteString(step.text); err != nil {
			t.Fatal(err)
		}
		time.Sleep(retryInterval)
		synctest.Wait()
		var got []source.Event
		for len(events) > 0 {
			got = append(got, <-events)
		}
		d := s.Describe()
		if (len(d.Findings) > 0) != (step.detail != "") {
			t.Errorf("after %.40q the findings are %v", step.text, d.Findings)
		}
		if summary(got) != step.want || d.State != source.Ready || !strings.Contains(d.Detail, step.detail) || step.detail == "" && d.Detail != "" {
			t.Errorf("after %.40q: %q, %v %q", step.text, summary(got), d.State, d.Detail)
		}
	}
}

func TestARefusalSaysWhatToGrant(t *testing.T) {
	for _, err := range []error{unix.EPERM, unix.EACCES, fs.ErrPermission} {
		if state, detail := explain("/dev/kmsg", err); state != source.Disabled || !strings.Contains(detail, "CAP_SYSLOG") {
			t.Errorf("%v: %v, %s", err, state, detail)
		}
	}
}

func FuzzTheLogGivesTheSameEventsHoweverItIsCut(f *testing.F) {
	f.Add("6,1,1"+reset+"3,2,9,-;NVRM: Xid (PCI:0000:3b:00): 79, gone\n", uint(17))
	f.Fuzz(func(t *testing.T, log string, cut uint) {
		read := func(pieces ...string) string {
			var events []source.Event
			r := follower{Source: &Source{notify: func(e source.Event) { events = append(events, e) }}, matcher: newMatcher(manyGPUs)}
			for _, piece := range pieces {
				r.feed([]byte(piece))
			}
			return fmt.Sprint(events)
		}
		cut %= uint(len(log) + 1)
		if whole, parts := read(log), read(log[:cut], log[cut:]); whole != parts {
			t.Errorf("whole: %s\nin parts: %s", whole, parts)
		}
	})
}
