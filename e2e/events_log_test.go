package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
)

func TestEventsOfTheLogAndTheFilesReachTheMetricAndTheCommand(t *testing.T) {
	t.Parallel()
	host := amdgputest.NewHost(t)
	const fatalErrors = "current seqno: 1\nFatal Error: count:%d, last_seqno:1\n"
	counts := amdgputest.Files{"ras/event_state": fmt.Sprintf(fatalErrors, 0), "aer_dev_correctable": "TOTAL_ERR_COR 5\n"}
	host.AddGPU("0000:0c:00.0", amdgputest.MI300X(), counts).Block("aer_dev_correctable")
	gpu := host.AddGPU("0000:22:00.0", amdgputest.MI300X(), counts)
	const prefix = ",-;amdgpu 0000:22:00.0: amdgpu: "
	host.Write("dev/kmsg", "6,1,1000"+prefix+"GPU reset begin!\n")
	log, err := os.OpenFile(filepath.Join(host.Root, "dev/kmsg"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	d := start(t, "--host-root", host.Root)
	d.awaitMetric(1, "rdcd_source_state", "source", "kernellog", "state", "ready")
	d.awaitMetric(0, "rdcd_gpu_events_total", "gpu", "1", "kind", "reset")

	var followed syncBuffer
	follow := exec.CommandContext(t.Context(), binary, "events", "--follow", "--server", d.socket, "1")
	follow.Env, follow.Stdout = cleanEnviron(), &followed
	if err := follow.Start(); err != nil {
		t.Fatal(err)
	}
	awaitText := func(text string) {
		d.eventually(func() error {
			if !strings.Contains(followed.String(), text) {
				return fmt.Errorf("no %q in:\n%s", text, followed.String())
			}
			return nil
		})
	}
	awaitText("(before rdcd started) GPU reset begin!")

	fmt.Fprint(log, "6,2,2000"+prefix+"{1}uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!\n",
		"3,3,3000"+prefix+"[gfxhub] page fault (src_id:0 ring:0 vmid:1 pasid:1, for process \x1b[2J pid 7)\n")
	awaitText(`for process \x1b[2J pid 7`)
	gpu.Write("ras/event_state", fmt.Sprintf(fatalErrors, 1))
	for i, total := range []int{8, 9} { // by the second rise, the count above has been polled too
		gpu.Write("aer_dev_correctable", fmt.Sprintln("TOTAL_ERR_COR", total))
		d.awaitMetric(float64(3+i), "rdcd_gpu_events_total", "gpu", "1", "kind", "aer_correctable")
	}
	d.awaitMetric(1, "rdcd_gpu_events_total", "gpu", "1", "kind", "ras_fatal")
	_ = follow.Process.Signal(os.Interrupt) // Wait reports an early end
	if follow.Wait() != nil {
		t.Errorf("an interrupt ends --follow with %v", follow.ProcessState)
	}
	t.Log("\n" + followed.String())

	var got []string
	for text := range strings.Lines(d.cli("events", "--output", "json")) {
		var e struct {
			GPU, Count int
			Kind       string
			Past       bool
		}
		if err := json.Unmarshal([]byte(text), &e); err != nil {
			t.Fatal(err)
		}
		got = append(got, fmt.Sprint(e))
	}
	const want = "{1 1 reset true}{1 1 ras_fatal false}{1 1 page_fault false}{1 3 aer_correctable false}{1 1 aer_correctable false}"
	if strings.Join(got, "") != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if text := d.cli("events", "0"); !strings.HasPrefix(text, "No event") {
		t.Errorf("GPU 0 has:\n%s", text)
	}
}
