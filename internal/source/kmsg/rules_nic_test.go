package kmsg

import "testing"

func TestEachNICRuleTakesItsExampleForTheNode(t *testing.T) {
	for driver, set := range nicDrivers {
		for _, rule := range set.rules {
			want := rule.event(testGPU, rule.example)
			want.NodeWide = true
			for _, prefix := range []string{" 0000:0c:00.0: ", " 0000:0c:00.0 eth3: ", " 0000:0c:00.0: poll_health:825:(pid 0): "} {
				if events := newMatcher(oneGPU).match(record{text: driver + prefix + rule.example}); len(events) != 1 || events[0] != want {
					t.Errorf("%s%s%s: got %+v", driver, prefix, rule.example, events)
				}
			}
		}
	}
}

func TestANICsEverydayMessagesAreNoEvents(t *testing.T) {
	for _, line := range []string{
		"mlx5_core 0000:0c:00.0: Port module event: module 0, Cable unplugged",
		"mlx5_core 0000:0c:00.0: mlx5_cmd_out_err:838:(pid 7): ACCESS_REG(0x805) op_mod(0x1) failed, status bad resource(0x5)",
		"mlx5_core 0000:0c:00.0 eth3: Link down",
		"ionic 0000:0c:00.0: FW running 0x01",
	} {
		if events := newMatcher(oneGPU).match(record{text: line}); len(events) > 0 {
			t.Errorf("%s: got %+v", line, events)
		}
	}
}
