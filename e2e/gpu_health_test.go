//go:build gpu

package e2e

import (
	"strings"
	"testing"
	"time"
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
