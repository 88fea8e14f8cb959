package module_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/module/moduletest"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
)

var fatalFaults = map[string]string{
	"segfault": "SIGSEGV", "abort": "SIGABRT", "exit": "status 7", "hang": "hung", "leak": "memory cap of 128 MiB",
}

func TestAFatalFaultInAnyCallIsNamedAndTheSourceReturnsWithItsWatches(t *testing.T) {
	testenv.Slow(t)
	for _, call := range []string{"load", "init", "query", "watch", "get", "unwatch"} {
		for fault, cause := range fatalFaults {
			t.Run(call+" "+fault, func(t *testing.T) {
				t.Parallel()
				h := prepare(t, moduletest.Options{})
				h.spec.MemoryLimit = 128 << 20
				if fault == "hang" {
					h.spec.Timings.Start = time.Second
					h.spec.Timings.Call = time.Second
					h.spec.Timings.FirstCall = 1
				}
				h.Fault(call, fault)
				h.start()
				testenv.Eventually(t, func() error {
					h.read(field.ActiveWaves, field.ActiveCycles)
					_ = h.Unwatch(t.Context(), h.pairs(field.ActiveCycles))
					h.read(field.ActiveWaves)
					if !strings.Contains(fmt.Sprint(h.logs.All()), cause) {
						return fmt.Errorf("the log does not name %s: %v", cause, h.logs.All())
					}
					return nil
				})

				h.Heal()
				testenv.Eventually(t, func() error { return h.check("TTT", field.ActiveWaves) })
				if d := h.await(source.Ready, ""); d.Restarts == 0 {
					t.Error("no restart was counted")
				}
			})
		}
	}
}

func TestAFaultInDestroyDoesNotSpoilTheShutdown(t *testing.T) {
	testenv.Slow(t)
	for fault := range fatalFaults {
		h := prepare(t, moduletest.Options{Other: true})
		h.Fault("destroy", fault)
		h.start().want("TTT", 300)
		h.stop()
		if d := h.Describe(); d.State != source.Ready || d.PID != 0 || h.Calls("destroy") == nil {
			t.Errorf("after %s in destroy: %+v, with the calls %q", fault, d, h.Calls(""))
		}
	}
}

func TestOddButHarmlessBehaviourCostsNothing(t *testing.T) {
	for _, c := range [][2]string{
		{"get", "thread"}, {"get", "late"}, {"watch", "status=1"}, {"unwatch", "status=1"},
		{"load", "print"}, {"init", "print"}, {"query", "print"}, {"watch", "print"}, {"get", "print"}, {"unwatch", "print"},
	} {
		h := prepare(t, moduletest.Options{Release: 702})
		h.Fault(c[0], c[1])
		h.start().want("TTT", field.ActiveWaves, field.ActiveCycles)
		_ = h.Unwatch(t.Context(), h.pairs(field.ActiveCycles))
		h.want("TTT", field.ActiveWaves)
		h.stop()
		printed := h.logs.FilterMessage("worker output").Len()
		if h.Describe().Restarts != 0 || (c[1] == "print") != (printed > 0) || printed > 100 {
			t.Errorf("%q: %d restarts, %d lines logged", c, h.Describe().Restarts, printed)
		}
	}
}

func TestGarbageIsAbsentAndDoesNotEndTheWorker(t *testing.T) {
	h := prepare(t, moduletest.Options{}).start()
	ids := []field.ID{800, 801, 802, 803, 804, 805, 806, 807}
	h.want("TTT", ids...)
	for _, fault := range []string{"garbage", "overcount", "null", "status=13", "status=4294967295"} {
		h.Fault("get", fault)
		h.want("---", ids...)
		h.Heal()
		h.want("TTT", ids...)
	}
	if h.Describe().Restarts != 0 {
		t.Errorf("the worker was restarted: %v", h.logs.All())
	}
}

func TestAModuleThatAbortsAtItsFirstReadIsNeverShownReadyAgain(t *testing.T) {
	h := prepare(t, moduletest.Options{})
	h.Fault("get", "abort")
	h.start().want("---", field.ActiveWaves)
	testenv.Eventually(t, func() error {
		if h.Describe().Restarts < 3 {
			return errors.New("too few restarts")
		}
		return nil
	})
	if states := h.logs.FilterMessage("source state").All(); len(states) != 2 || len(h.Describe().Fields) != 55 {
		t.Errorf("%d fields are listed, and the log has %v", len(h.Describe().Fields), states)
	}
}

func TestAModuleThatIsReadyAndGivesNothingIsRestarted(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	h := prepare(t, moduletest.Options{Release: 1003})
	h.Write("hsa_fails", "1")
	h.start().want("---", field.ActiveWaves)
	h.Write("hsa_fails", "0")
	testenv.Eventually(t, func() error { return h.check("TTT", field.ActiveWaves) })
	if logs := fmt.Sprint(h.logs.FilterLevelExact(zap.WarnLevel).All()); !strings.Contains(logs, "it gives no value") {
		t.Errorf("the warnings are %s", logs)
	}
}

func TestAGPUThatHangsTheProfilerCostsOnlyItself(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	h := prepare(t, moduletest.Options{Release: 702})
	h.spec.Vendor = device.AMD
	h.spec.Timings.Call = time.Second
	h.spec.Timings.FirstCall = 1
	h.spec.Timings.Linger = 200 * time.Millisecond
	h.spec.Timings.MaxBackoff = time.Hour
	h.Write("hang_node", fmt.Sprint(h.devices[1].KFDNode.Value))
	h.start()
	testenv.Eventually(t, func() error {
		err := h.check("T-T", field.ActiveWaves)
		if findings := h.Describe().Findings; err == nil && (len(findings) != 1 || !strings.Contains(findings[0].Text, h.devices[1].PCI.String())) {
			return fmt.Errorf("the findings are %v", findings)
		}
		return err
	})
	h.Write("hang_node", "0")
	if err := h.Rescan(t.Context()); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, func() error { return h.check("TTT", field.ActiveWaves) })
}
