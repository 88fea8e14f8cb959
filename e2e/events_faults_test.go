package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/testenv"
)

var dmesgLine = regexp.MustCompile(`^(?:\[( *\d+\.\d+|\w{3} \w{3} [ \d:]+)\] )?(.*)`)

// asRecords turns the output of dmesg, with or without -T, back into records of /dev/kmsg.
func asRecords(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var records strings.Builder
	var uptime time.Duration
	var first time.Time
	for i, line := range strings.Split(strings.TrimSpace(string(text)), "\n") {
		found := dmesgLine.FindStringSubmatch(line)
		if d, err := time.ParseDuration(strings.TrimSpace(found[1]) + "s"); err == nil {
			uptime = d
		} else if at, err := time.Parse(time.ANSIC, found[1]); err == nil {
			if first.IsZero() {
				first = at
			}
			uptime = at.Sub(first)
		}
		fmt.Fprintf(&records, "3,%d,%d,-;%s\n", i+1, uptime.Microseconds(), found[2])
	}
	return records.String()
}

// replayLog starts a daemon on sound GPUs at some addresses, and then gives it a log.
// They are amdgpu's whatever the log's vendor: an event finds its GPU by address alone.
func replayLog(t *testing.T, path string, addresses []string, board amdgputest.Files) *daemon {
	t.Helper()
	host := amdgputest.NewHost(t)
	for _, address := range addresses {
		host.AddGPU(address, healthyFiles(), board)
	}
	host.Write("dev/kmsg", "")
	d := start(t, "--host-root", host.Root)
	d.awaitMetric(1, "rdcd_source_state", "source", "kernellog", "state", "ready")
	d.awaitHealth(0)
	if err := os.WriteFile(filepath.Join(host.Root, "dev/kmsg"), []byte(asRecords(t, path)), 0o644); err != nil {
		t.Fatal(err)
	}
	return d
}

// verdicts returns the status of the node under "node", and of each GPU under its address.
func (d *daemon) verdicts() map[string]string {
	d.t.Helper()
	var report struct {
		Status string
		GPUs   []struct{ PCI, Status string }
	}
	r := run(d.t, "health", "--output", "json", "--server", d.socket)
	if err := json.Unmarshal([]byte(r.stdout), &report); err != nil {
		d.t.Fatal(err, r.stderr)
	}
	verdicts := map[string]string{"node": report.Status}
	for _, gpu := range report.GPUs {
		verdicts[gpu.PCI] = gpu.Status
	}
	return verdicts
}

func (d *daemon) eventKinds() string {
	d.t.Helper()
	var kinds []string
	for line := range strings.Lines(d.cli("events", "--output", "json")) {
		var event struct{ Kind string }
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			d.t.Fatal(err)
		}
		kinds = append(kinds, event.Kind)
	}
	return strings.Join(kinds, " ")
}

func TestTheLogsOfRealFaultsGiveTheRightEventsAndVerdicts(t *testing.T) {
	t.Parallel()
	const pass, warn, fail = "pass", "warn", "fail"
	for name, c := range map[string]struct {
		kinds, node string
		// says is a part of what `rdcd health` prints.
		says  string
		gpus  map[string]string
		board amdgputest.Files
	}{
		"gb200-nvlink": {
			kinds: strings.Repeat("xid ", 8) + "xid", node: fail, says: "reset the GPU",
			gpus: map[string]string{"0008:01:00.0": fail, "0009:01:00.0": fail, "0018:01:00.0": fail, "0019:01:00.0": fail},
		},
		"xid119": {kinds: "xid xid xid xid xid", node: fail, gpus: map[string]string{"0000:9b:00.0": fail, "0000:9c:00.0": pass}},
		"mi300x-hang": {
			kinds: "hang reset hang hang ras_fatal", node: fail, says: "0000:e6:00.0 hive_fatal_error\n",
			gpus:  map[string]string{"0000:9e:00.0": fail, "0000:1c:00.0": fail, "0000:c2:00.0": fail, "0000:e6:00.0": fail, "0000:42:00.0": fail},
			board: amdgputest.Files{"xgmi_hive_info/xgmi_hive_id": "77\n"},
		},
		"radeon-ring-reset": {kinds: "ring_timeout engine_reset reset hang", node: warn, gpus: map[string]string{"0000:c5:00.0": warn}},
		"flex140-hang":      {kinds: "engine_reset hang reset", node: warn, gpus: map[string]string{"0000:33:00.0": warn, "0000:36:00.0": pass}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := replayLog(t, testenv.Shared(t, "data", "kmsg", name+".log"), slices.Collect(maps.Keys(c.gpus)), c.board)
			want := maps.Clone(c.gpus)
			want["node"] = c.node
			d.eventually(func() error {
				if kinds, got := d.eventKinds(), d.verdicts(); kinds != c.kinds || !maps.Equal(got, want) {
					return fmt.Errorf("got %q and %v, want %q and %v", kinds, got, c.kinds, want)
				}
				return nil
			})
			if text := run(t, "health", "--server", d.socket).stdout; !strings.Contains(text, c.says) {
				t.Errorf("no %q in:\n%s", c.says, text)
			}
		})
	}
}
