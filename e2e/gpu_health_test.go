//go:build gpu

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/testenv"
)

func TestASoundGPURaisesNoAlarmIdleOrUnderLoad(t *testing.T) {
	d := startWith(t, []string{"RDCD_DISABLED_SOURCES="}, "--host-root", "/")
	check := func(when string) {
		time.Sleep(15 * time.Second) // longer than any rule waits before it fires
		r := run(t, "health", "--strict", "--server", d.socket)
		t.Logf("%s:\n%s%s", when, r.stdout, d.cli("dmon", "--fields", "RDC_FI_GPU_UTIL,RDC_FI_POWER_USAGE", "--count", "1"))
		if r.code != 0 {
			t.Errorf("%s, the exit status is %d", when, r.code)
		}
	}
	check("idle")
	startLoad(t)
	check("under load")
	if text := d.cli("incidents"); !strings.HasPrefix(text, "No ") {
		t.Errorf("there was an alarm in between:\n%s", text)
	}
}

func TestAWriteOutOfBoundsIsOneXidAndTheProgramsFault(t *testing.T) {
	d := startWith(t, []string{"RDCD_DISABLED_SOURCES="}, "--host-root", "/")
	d.awaitMetric(1, "rdcd_source_state", "source", "nvml", "state", "ready")
	time.Sleep(2 * time.Second) // for NVML to register for events
	t.Log(testenv.Run(t, "python3", "testdata/out_of_bounds.py"))
	time.Sleep(5 * time.Second) // for a second report of it to arrive, if one will

	events := d.cli("events")
	r := run(t, "health", "--strict", "--server", d.socket)
	t.Logf("%s\n%s", events, r.stdout)
	d.awaitMetric(1, "rdcd_gpu_events_total", "kind", "xid", "code", "31")
	if r.code != 0 || !strings.Contains(r.stdout, "program_fault") {
		t.Errorf("health exits with %d, and should pass with a note", r.code)
	}
}
