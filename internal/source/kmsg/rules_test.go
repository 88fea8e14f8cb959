package kmsg

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

var testGPU = device.Address{Bus: 0x0c}

func oneGPU() (device.Address, bool) { return testGPU, true }

// forms has the prefixes with which the kernels print each driver's messages.
var forms = map[*ruleSet][]string{
	amdRules: {
		"amdgpu 0000:0c:00.0: ", "amdgpu 0000:0c:00.0: amdgpu: ", "amdgpu 0000:0c:00.0: {12}", "amdgpu 0000:0c:00.0: amdgpu: {12} ",
		"amdgpu 0000:0c:00.0: [drm] *ERROR* ", "amdgpu 0000:0c:00.0: [drm:amdgpu_ring_test_helper [amdgpu]] *ERROR* ",
		"amdgpu: ", "[drm:mes_v11_0_submit.constprop.0 [amdgpu]] *ERROR* ", "[drm:amdgpu_job_timedout] *ERROR* ",
	},
	intelRules: {
		"i915 0000:0c:00.0: ", "i915 0000:0c:00.0: [drm] ", "i915 0000:0c:00.0: [drm] *ERROR* GT0: GUC: ",
		"xe 0000:0c:00.0: [drm] GT1: ", "xe 0000:0c:00.0: [drm] *ERROR* Tile0: GT0: ", "xe 0000:0c:00.0: [drm] *ERROR* [Hardware Error]: ",
	},
	nvidiaRules: {"NVRM: GPU 0000:0c:00.0: ", "NVRM: GPU at 0000:0c:00.0 ", "nvidia 0000:0c:00.0: ", "nvidia 0000:0c:00.0: AER: "},
}

func TestEachRuleTakesItsExampleInEveryForm(t *testing.T) {
	for set, prefixes := range forms {
		for _, rule := range set.rules {
			if found, _ := set.find(rule.example); found != rule {
				t.Errorf("%q is taken by %q", rule.example, found.pattern)
			}
			for _, prefix := range prefixes {
				events := newMatcher(oneGPU).match(record{text: prefix + rule.example})
				if len(events) == 0 || events[len(events)-1] != rule.event(testGPU, rule.example) {
					t.Errorf("%s%s: got %+v", prefix, rule.example, events)
				}
			}
		}
	}
}

func TestAQuotedMessageIsNoEvent(t *testing.T) {
	for _, rule := range amdRules.rules {
		for _, quote := range []string{"amdgpu 0000:0c:00.0: amdgpu:  Process %s pid 7", `audit: name="amdgpu 0000:0c:00.0: %s"`, "nvme 0000:0c:00.0: %s"} {
			line := fmt.Sprintf(quote, rule.example)
			if events := newMatcher(oneGPU).match(record{text: line}); len(events) > 0 {
				t.Errorf("%s: got %+v", line, events)
			}
		}
	}
}

const soundBoot = `[drm] amdgpu kernel modesetting enabled.
amdgpu: Virtual CRAT table created for CPU
amdgpu 0000:0c:00.0: amdgpu: RAS INFO: ras initialized successfully, hardware ability[7fff] ras_mask[7fff]
amdgpu 0000:0c:00.0: amdgpu: MODE1 reset
amdgpu 0000:0c:00.0: amdgpu: GPU smu mode1 reset
amdgpu 0000:0c:00.0: amdgpu: SMU driver if version not matched
amdgpu 0000:0c:00.0: amdgpu: SMU is resumed successfully!
amdgpu 0000:0c:00.0: amdgpu: psp gfx command LOAD_TA(0x1) failed and response status is (0x7)
amdgpu 0000:0c:00.0: amdgpu: ring gfx_0.0.0 uses VM inv eng 0 on hub 0
amdgpu 0000:0c:00.0: amdgpu: 0 uncorrectable hardware errors detected in umc block
amdgpu 0000:0c:00.0: amdgpu: 3 correctable hardware errors detected in umc block, no user action is needed.
amdgpu 0000:0c:00.0: amdgpu: socket: 0, die: 0, 0 new uncorrectable hardware errors detected in umc block
amdgpu 0000:0c:00.0: [drm] device wedged, but recovered through reset
[drm] Initialized amdgpu 3.61.0 for 0000:0c:00.0 on minor 1
[drm] Initialized nvidia-drm 0.0.0 20160202 for 0000:3b:00.0 on minor 2
NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  580.65.06
NVRM: GPU at PCI:0000:3b:00: GPU-00000000-0000-0000-0000-000000000000
NVRM: GPU 0000:3b:00.0: GPU serial number is 0.
NVRM: GPU 0000:3b:00.0 is already bound to vfio-pci.
nvidia 0000:3b:00.0: enabling device (0000 -> 0002)
nvidia-nvswitch0: using MSI
i915 0000:00:02.0: [drm] GT0: GUC: submission enabled
xe 0000:03:00.0: [drm] *ERROR* [Hardware Error]: TILE0 reported GT correctable-errors, bit[0] is set`

func TestASoundBootHasNoEvent(t *testing.T) {
	m := newMatcher(oneGPU)
	for line := range strings.SplitSeq(soundBoot, "\n") {
		if events := m.match(record{text: line}); len(events) > 0 {
			t.Errorf("%s: got %+v", line, events)
		}
	}
}

func TestAFatalErrorIsItsHivesUnlessTheGPUIsAlone(t *testing.T) {
	line := record{text: "amdgpu 0000:0c:00.0: {1} Uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"}
	if !newMatcher(manyGPUs).match(line)[0].HiveWide || newMatcher(oneGPU).match(line)[0].HiveWide {
		t.Error("the line is pinned on the wrong GPUs")
	}
}

func TestANamelessHangAmongManyGPUsWarnsTheNode(t *testing.T) {
	events := newMatcher(manyGPUs).match(record{text: "amdgpu: MES might be in unrecoverable state, issue a GPU reset"})
	if len(events) != 1 || !events[0].NodeWide || events[0].Remedy != source.RemedyNone {
		t.Errorf("got %+v", events)
	}
}

func BenchmarkMatch(b *testing.B) {
	for name, line := range map[string]string{
		"other":  "audit: type=1400 audit(1700000000.000:42): apparmor=\"STATUS\" operation=\"profile_load\"",
		"amdgpu": "amdgpu 0000:0c:00.0: amdgpu:   in page starting at address 0x00007f0000001000 from IH client 0x1b",
	} {
		b.Run(name, func(b *testing.B) {
			m := newMatcher(oneGPU)
			b.ReportAllocs()
			for b.Loop() {
				m.match(record{text: line})
			}
		})
	}
}
