package health

import (
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
)

var (
	hang     = source.Event{Kind: source.Hang, Impact: source.ImpactHang, Remedy: source.RemedyReset, Source: "log"}
	recovery = source.Event{Kind: source.Recovery, Recovered: true, Source: "log"}
)

func TestEachImpactHasItsRuleAndOneThatNeedsARemedyFails(t *testing.T) {
	for _, c := range []struct {
		impact           source.Impact
		status           Status
		passing, lasting string
	}{
		{source.ImpactNone, Pass, "", "recovery_required"},
		{source.ImpactProgram, Pass, "program_fault", "recovery_required"},
		{source.ImpactUnknown, Warn, "unknown_error", "recovery_required"},
		{"of a later release", Warn, "unknown_error", "recovery_required"},
		{source.ImpactDisturbed, Warn, "driver_error", "recovery_required"},
		{source.ImpactHang, Warn, "stall", "hang"},
		{source.ImpactFatal, Fail, "fatal_error", "fatal_error"},
		{source.ImpactPoison, Warn, "poisoned_memory", "recovery_required"},
		{source.ImpactUncontained, Fail, "uncontained_error", "uncontained_error"},
		{source.ImpactBadMemory, Fail, "bad_memory_in_use", "bad_memory_in_use"},
		{source.ImpactLinkError, Warn, "link_warning", "link_fatal_error"},
		{source.ImpactLinkFatal, Fail, "link_fatal_error", "link_fatal_error"},
		{source.ImpactThermal, Warn, "thermal_throttling", "thermal_shutdown"},
		{source.ImpactPower, Warn, "driver_error", "power_fault"},
	} {
		t.Run(string(c.impact), func(t *testing.T) {
			onNode(t, func(n *node) {
				n.notify(source.Event{Kind: source.DriverError, Impact: c.impact})
				n.after(2*time.Second, c.status, strings.Fields(c.passing)...)
				n.notify(source.Event{Kind: source.DriverError, Impact: c.impact, Remedy: source.RemedyReset})
				pass(time.Second)
				if f, _ := findFault(n.gpu(0).Faults, c.lasting); f.Severity != Fail {
					t.Errorf("with a remedy: %v", ruleNames(n.gpu(0).Faults))
				}
			})
		})
	}
}

func TestAHangLastsUntilItsResetWhichThenWarns(t *testing.T) {
	onNode(t, func(n *node) {
		n.notify(hang)
		n.after(61*time.Minute, Fail, "hang")
		n.notify(source.Event{Kind: source.Reset})
		n.notify(recovery)
		n.after(time.Second, Warn, "reset")
		n.notify(hang)
		n.after(time.Second, Fail, "hang", "reset")
	})
}

func TestAResetDoesNotEndWhatNeedsMoreButDisprovesAFailedReset(t *testing.T) {
	onNode(t, func(n *node) {
		n.notify(source.Event{Kind: source.ResetFailed})
		n.notify(source.Event{Kind: source.Xid, Code: 1, Impact: source.ImpactFatal, Remedy: source.RemedyReboot})
		n.notify(source.Event{Kind: source.Xid, Code: 2, Impact: source.ImpactFatal, Remedy: source.RemedyReset})
		n.notify(recovery)
		n.after(time.Second, Fail, "fatal_error")
		if action := n.gpu(0).Faults[0].Action; !strings.Contains(action, "reboot") {
			t.Errorf("the action is %q", action)
		}
	})
}

func TestAnAcknowledgedFaultTimesOutUnlessItComesAgain(t *testing.T) {
	onNode(t, func(n *node) {
		acknowledge := func() {
			if _, err := n.Acknowledge(new(sourcetest.GPU(0).PCI), "", "root"); err != nil {
				t.Fatal(err)
			}
		}
		n.notify(hang)
		pass(time.Second)
		acknowledge()
		n.restart()
		n.after(3*time.Second, Pass, "hang")
		n.notify(hang)
		n.after(time.Second, Fail, "hang")
		acknowledge()
		n.after(61*time.Minute, Pass)
	})
}

func TestSourcesThatReportOutOfOrderLeaveNoFaultAfterAReset(t *testing.T) {
	onNode(t, func(n *node) {
		n.notify(source.Event{Kind: source.Recovery, Recovered: true, Source: "fast"})
		n.notify(source.Event{Kind: source.RASFatal, Source: "log", Record: 1})
		n.notify(recovery)
		n.after(time.Minute, Pass)
		n.notify(source.Event{Kind: source.RASFatal, Source: "counter"})
		n.after(2*time.Minute, Pass)
		n.notify(source.Event{Kind: source.RASFatal, Source: "counter"})
		n.after(time.Second, Fail, "fatal_error")
	})
}

func TestTheBetterInformedReportOfAnXidWinsInEitherOrder(t *testing.T) {
	bare := source.Event{Kind: source.Xid, Code: 149, Impact: source.ImpactLinkError, Source: "nvml", Message: "a link error, with a long explanation"}
	line := source.Event{Kind: source.Xid, Code: 149, Impact: source.ImpactLinkFatal, Remedy: source.RemedyReset, Source: "log", Message: "Fatal"}
	for _, order := range [][2]source.Event{{bare, line}, {line, bare}} {
		onNode(t, func(n *node) {
			n.notify(order[0])
			pass(time.Second)
			n.notify(order[1])
			n.after(2*time.Second, Fail, "link_fatal_error")
			events := n.engine.Events(0)
			if len(events) != 1 || events[0].Count != 1 || events[0].Impact != source.ImpactLinkFatal || events[0].Message != "Fatal" {
				t.Errorf("listed %v", events)
			}
			if evidence := n.gpu(0).Faults[0].Evidence; !strings.HasPrefix(evidence, "1 since ") {
				t.Errorf("the evidence is %q", evidence)
			}
		})
	}
}

func TestAStormHidesNoFailure(t *testing.T) {
	onNode(t, func(n *node) {
		for i := range 4 * maxInbox {
			n.notify(source.Event{Kind: source.PageFault})
			if i == 2*maxInbox {
				n.notify(hang)
			}
		}
		n.after(2*time.Second, Fail, "hang", "program_fault")
		if findings := n.engine.Findings(); len(findings) != 2 || findings[0].Code != "limit_health_events" || findings[1].Code != "limit_incident_detail" {
			t.Errorf("the findings are %v", findings)
		}
	})
}

func TestAHivesFatalErrorFailsItsGPUsAlikeAndNoOther(t *testing.T) {
	onGPUs(t, 3, nil, func(n *node) {
		n.describe(func(d *device.Device) {
			if d.Key != sourcetest.GPU(1) {
				d.HiveID = "a1"
			}
		})
		n.notify(source.Event{Kind: source.RASFatal, HiveWide: true, Source: "log"})
		n.engine.Notify(source.Event{Device: sourcetest.GPU(2), Kind: source.RASFatal, HiveWide: true, Source: "counter"})
		n.after(time.Second, Fail, "hive_fatal_error")
		n.wantGPU(2, Fail, "hive_fatal_error")
		if a, b := n.gpu(0).Faults[0].Evidence, n.gpu(2).Faults[0].Evidence; a != b || !strings.HasPrefix(a, "1 since") {
			t.Errorf("the evidence is %q and %q", a, b)
		}
		// A GPU in no hive can only have had the error itself.
		n.engine.Notify(source.Event{Device: sourcetest.GPU(1), Kind: source.RASFatal, HiveWide: true})
		pass(time.Second)
		n.wantGPU(1, Fail, "fatal_error")
	})
}

func TestAnUnknownHivesFatalErrorIsTheNodes(t *testing.T) {
	onGPUs(t, 2, values{field.LinkUp[1]: 1}, func(n *node) {
		n.notify(source.Event{Kind: source.RASFatal, HiveWide: true})
		n.after(time.Second, Pass)
		n.wantNode(Fail, "hive_fatal_error")
		n.notify(recovery)
		n.after(time.Second, Pass)
		n.wantNode(Pass)
	})
}

func TestASwitchsErrorIsTheNodesUntilEveryGPUIsReset(t *testing.T) {
	for kind, rules := range map[source.EventKind][]string{
		source.SXid: {"switch_fatal_error", "switch_error"}, source.DriverError: {"node_fatal_error", "node_error"},
	} {
		onNode(t, func(n *node) {
			n.engine.Notify(source.Event{Kind: kind, Code: 1, Impact: source.ImpactLinkError, NodeWide: true})
			n.after(2*time.Second, Pass)
			n.wantNode(Warn, rules[1])
			n.engine.Notify(source.Event{Kind: kind, Code: 2, Impact: source.ImpactLinkFatal, Remedy: source.RemedyReset, NodeWide: true})
			n.restart()
			n.notify(recovery)
			n.after(2*time.Second, Pass)
			n.wantNode(Fail, rules...)
			n.engine.Notify(source.Event{Device: sourcetest.GPU(1), Kind: source.Recovery, Recovered: true})
			pass(2 * time.Second)
			n.wantNode(Warn, rules[1])
		})
	}
}

func TestAGPUThatNoSourceListsShowsOnlyWithAnAlarm(t *testing.T) {
	onNode(t, func(n *node) {
		n.engine.Notify(source.Event{Device: sourcetest.GPU(7), Kind: source.PageFault})
		pass(2 * time.Second)
		n.wantNode(Pass)
		n.engine.Notify(source.Event{Device: sourcetest.GPU(7), Kind: source.StartFailed, Impact: source.ImpactFatal, Remedy: source.RemedyReset})
		pass(time.Second)
		n.wantGPU(7, Fail, "fatal_error", "program_fault")
		n.wantNode(Fail)
	})
}

func TestAResetThatLogsNothingShowsInTheDriversRequestOrInACounter(t *testing.T) {
	healthy := values{field.RecoveryAction: field.RecoveryNone, field.Energy: 9e12}
	for name, c := range map[string]struct {
		silent        bool
		during, after values
		ends          bool
	}{
		"the request is withdrawn":       {true, values{field.RecoveryAction: field.RecoveryReset}, healthy, true},
		"there was no request":           {true, nil, healthy, false},
		"the energy goes back":           {true, nil, values{field.Energy: 5}, true},
		"another vendor's counter wraps": {false, nil, values{field.Energy: 5}, false},
	} {
		t.Run(name, func(t *testing.T) {
			onGPUs(t, 2, healthy, func(n *node) {
				n.describe(func(d *device.Device) { d.Traits.SilentReset = c.silent })
				n.notify(hang)
				n.give(0, c.during)
				pass(time.Minute)
				n.stop()
				n.give(0, c.after)
				n.start()
				if c.ends {
					n.after(slowest, Pass)
				} else {
					n.after(slowest, Fail, "hang")
				}
			})
		})
	}
}

func TestAFaultRightAfterASilentResetStays(t *testing.T) {
	onGPUs(t, 2, values{field.Energy: 9e12}, func(n *node) {
		n.describe(func(d *device.Device) { d.Traits.SilentReset = true })
		n.give(0, values{field.Energy: 5})
		n.notify(hang)
		n.after(time.Minute, Fail, "hang")
	})
}

func TestAPastRequestForAResetThatTheDriverHasWithdrawnIsOver(t *testing.T) {
	onGPUs(t, 2, values{field.RecoveryAction: field.RecoveryNone}, func(n *node) {
		n.restart(source.Event{Device: sourcetest.GPU(0), Kind: source.Xid, Impact: source.ImpactFatal, Remedy: source.RemedyReset, SetsRecoveryAction: true})
		n.after(3*time.Second, Pass)
		if incidents := n.Incidents(); len(incidents) > 0 {
			t.Errorf("recorded %+v", incidents[0])
		}
	})
}
