package e2e

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/internal/module/moduletest"
	"github.com/rdcd/rdcd/internal/testenv"
)

// processEnded counts a zombie as ended: an orphan's new parent may be slow to reap it.
func processEnded(pid int) error {
	if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil && !strings.Contains(string(stat), ") Z ") {
		return fmt.Errorf("process %d is alive", pid)
	}
	return nil
}

func TestTheDaemonServesOnThroughAModulesFaultAndItsValuesReturn(t *testing.T) {
	for fault, cause := range map[string]string{"segfault": "SIGSEGV", "abort": "SIGABRT", "exit": "status 7", "leak": "memory cap", "hang": "hung"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			n := newProfiledNode(t, moduletest.Options{})
			d := n.start(nil, "--fields", "default,profiler", "--worker-memory", "128MiB")
			n.awaitWaves(d)

			n.Fault("get", fault)
			d.eventually(func() error {
				if !strings.Contains(d.log.String(), cause) {
					return fmt.Errorf("the log does not name %s", cause)
				}
				return nil
			})
			if fault != "hang" { // whose successor would hang as long again
				d.awaitMetric(1, "rdcd_source_state", "source", "profiler", "state", "restarting")
				n.awaitPowerAlone(d)
			}
			n.Heal()
			n.awaitWaves(d)
			if d.awaitProfiler("ready", "", true).Restarts == 0 {
				t.Error("no restart was counted")
			}
		})
	}
}

func TestAModuleMayPrintAndCallBackFromItsOwnThread(t *testing.T) {
	for _, fault := range []string{"print", "thread"} {
		n := newProfiledNode(t, moduletest.Options{})
		n.Fault("get", fault)
		d := n.start(nil, "--fields", "profiler")
		n.awaitWaves(d)
		lines := strings.Count(d.log.String(), "chatter")
		if d.awaitProfiler("ready", "", true).Restarts != 0 || (lines > 0) != (fault == "print") || lines > 100 {
			t.Errorf("%s: restarted, or %d lines logged", fault, lines)
		}
	}
}

func TestTheWorkerEndsAfterAClientsLastWatch(t *testing.T) {
	n := newProfiledNode(t, moduletest.Options{})
	d := n.start(nil)
	if listed := d.awaitProfiler("ready", "", false).Fields; listed != 55 {
		t.Errorf("%d fields are listed with no worker", listed)
	}
	if lines := d.dmon("802"); len(lines) != 2 || string(lines[0].Value) != "2802" || string(lines[1].Value) != "1802" {
		t.Errorf("dmon gave %+v", lines)
	}
	d.awaitProfiler("ready", "", false)
}

func TestPauseEndsTheWorkerAndResumeRestoresIt(t *testing.T) {
	n := newProfiledNode(t, moduletest.Options{})
	d := n.start(nil, "--fields", "default,profiler")
	n.awaitWaves(d)
	pid := d.awaitProfiler("ready", "", true).PID

	d.cli("pause")
	if err := processEnded(pid); err != nil {
		t.Errorf("after rdcd pause, %v", err)
	}
	d.awaitProfiler("paused", "", false)
	n.awaitPowerAlone(d)
	d.cli("resume")
	n.awaitWaves(d)
}

func TestNoChildOutlivesTheDaemon(t *testing.T) {
	for signal, status := range map[syscall.Signal]int{syscall.SIGTERM: 0, syscall.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			n := newProfiledNode(t, moduletest.Options{})
			n.Fault("get", "fork") // and hang
			d := n.start(nil, "--fields", "profiler")
			d.eventually(func() error {
				if n.Calls("forked") == nil {
					return errors.New("the module has not forked")
				}
				return nil
			})
			worker := d.awaitProfiler("ready", "", true).PID
			grandchild, err := strconv.Atoi(strings.TrimPrefix(n.Calls("forked")[0], "forked "))
			if err != nil {
				t.Fatal(err)
			}
			if got := d.stop(signal); got != status {
				t.Errorf("the daemon's status is %d", got)
			}
			testenv.Eventually(t, func() error { return errors.Join(processEnded(worker), processEnded(grandchild)) })
		})
	}
}
