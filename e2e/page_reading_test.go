package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
	"github.com/rdcd/rdcd/internal/workload/kubelettest"
)

func pageHost(t *testing.T, count int) (*amdgputest.Host, []*amdgputest.GPU) {
	t.Helper()
	host := amdgputest.NewHost(t)
	var gpus []*amdgputest.GPU
	for i := range count {
		gpus = append(gpus, host.AddGPU(fmt.Sprintf("0000:0%d:00.0", i+1), amdgputest.MI300X()))
	}
	return host, gpus
}

// pointOf scrolls to a chart, and gives the window's coordinates of a time in it, as JSON members.
func (b *browser) pointOf(plot, unixMilli string) string {
	b.t.Helper()
	return b.eval(fmt.Sprintf(`(plot => {
		plot.scrollIntoView({block: "center"});
		const box = plot.getBoundingClientRect(), {end, span} = document.querySelector("main").dataset;
		return '"x": ' + (box.right - box.width * (end - %s) / span) + ', "y": ' + (box.top + 9);
	})(document.querySelector(%q))`, unixMilli, plot))
}

func (b *browser) press(key string) {
	b.call("Input.dispatchKeyEvent", fmt.Sprintf(`{"type": "keyDown", "key": %q}`, key))
}

// awaitLater waits until the page is newer than a time by some seconds, and returns its time.
func (b *browser) awaitLater(unixMilli string, seconds int) string {
	b.t.Helper()
	const end = `document.querySelector("main").dataset.end`
	b.await(fmt.Sprintf("%s - %s > %d", end, unixMilli, 1000*seconds), "true")
	return b.eval(end)
}

func TestPageReadsAnEarlierMomentByMouseTouchAndKeys(t *testing.T) {
	t.Parallel()
	host, gpus := pageHost(t, 5)
	d := start(t, "--host-root", host.Root)
	b := browse(t, "http://"+d.metrics)
	const power = `[id="gpu-0000:05:00.0"] .power `
	b.awaitText(power, "140 W")
	b.await(fmt.Sprintf(`/^(\d\d:\d\d:\d\d){3}$/.test(document.querySelector(%q).textContent)`, power+".ticks"), "true")
	then := b.awaitLater(b.awaitLater("0", 0), 3)
	b.awaitLater(then, 5)
	gpus[4].Write("gpu_metrics", amdgputest.Table(1, 8, amdgputest.Members{gpumetrics.CurrentPower: {400}}))
	b.awaitText(power, "400 W")
	b.awaitLater(b.awaitLater("0", 0), 3)
	checkMoment := func() {
		t.Helper()
		b.awaitText(power, "140 W")
		b.awaitText(".gpu .heat .pointed", "43 °C")
		b.await(`Math.abs(Date.parse(document.querySelector("#moment").innerText.slice(0, 19) + "Z") - `+then+`) < 5000`, "true")
	}

	b.call("Input.dispatchMouseEvent", `{"type": "mouseMoved", `+b.pointOf(power+".plot", then)+`}`)
	checkMoment()
	b.call("Input.dispatchMouseEvent", `{"type": "mouseMoved", "x": 1, "y": 1}`)
	b.awaitText(power, "400 W")

	b.call("Input.dispatchTouchEvent", `{"type": "touchStart", "touchPoints": [{`+b.pointOf(power+".plot", then)+`}]}`)
	b.call("Input.dispatchTouchEvent", `{"type": "touchEnd", "touchPoints": []}`)
	b.awaitLater(b.awaitLater("0", 0), 1)
	checkMoment()
	b.press("Escape")
	b.awaitCount("#moment[hidden]", 1)

	b.eval(fmt.Sprintf("document.querySelector(%q).focus()", power+".plot"))
	b.press("ArrowLeft")
	b.awaitText(power+".pointed", "400 W")
	for range 60 {
		if !strings.Contains(b.eval(`document.querySelector("#moment").innerText`), "rdcd started") {
			b.press("ArrowLeft")
		}
	}
	b.awaitText("#moment", "rdcd started")
	b.press("ArrowRight")
	b.press("ArrowRight")
	b.awaitText(power+".pointed", "140 W")
	b.press("Home")
	b.awaitText(power+".pointed", "no value")
	b.checkClean()
}

func TestPageLeadsFromAFaultToItsIncidentAndFromAWorkloadToItsJob(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	b := browse(t, "http://"+d.metrics)
	b.awaitText("#tests", "No result")
	d.cli("diag", "--gpus", "7")
	b.awaitText("#tests", "GPU 7", "pass", "memory bandwidth")
	b.awaitCount("#nics .badge.pass", 8)
	b.awaitText("#nics", "400 Gb/s")

	const sick = ".gpu:is(.warn, .fail) "
	b.awaitText(sick+".faults", "the minute before")
	b.await(fmt.Sprintf(`[".mark.event", ".mark:is(.warn, .fail)"].map(m => !!document.querySelector(%q + m))`, sick), "true,true")
	b.awaitCount(".gpu.pass .mark:not(.start)", 0)
	rule := b.eval(fmt.Sprintf(`document.querySelector(%q).closest("li").dataset.key`, sick+".faults a"))
	b.eval(fmt.Sprintf("document.querySelector(%q).click()", sick+".faults a"))
	b.awaitText("#verdict", "Incident", "GPU 3", rule, "simulated/train-0")
	b.await(`document.querySelectorAll(".line").length >= 4`, "true")
	b.eval(`document.querySelector(".plot").focus()`)
	b.press("End")
	b.awaitText("#moment", rule)
	b.checkClean()

	b.eval(`document.querySelector(".back a").click()`)
	b.awaitText("#workloads", "job 4242")
	b.eval(`[...document.querySelectorAll("#workloads a")].find(a => a.text == "job 4242").click()`)
	b.awaitText("#verdict", "Job slurm/4242", "running", "Energy", "kJ")
	b.awaitText(".gpu .power", "mean", " W")
	b.checkClean()

	for query, want := range map[string]string{"job=%3Cb%3Enone": "<b>none", "incident=x": `No incident "x"`} {
		b.call("Page.navigate", fmt.Sprintf(`{"url": "http://%s/?%s"}`, d.metrics, query))
		b.awaitText("#verdict", want)
		if _, err := httpGet(httpClient, "http://"+d.metrics+"/?"+query); err == nil || !strings.Contains(err.Error(), "404") {
			t.Errorf("%s: %v", query, err)
		}
	}
}

func TestPageHasOneScaleForEachColumn(t *testing.T) {
	t.Parallel()
	host, gpus := pageHost(t, 3)
	gpus[1].Write("gpu_metrics", amdgputest.Table(1, 8, amdgputest.Members{gpumetrics.CurrentPower: {36}}))
	d := start(t, "--host-root", host.Root)
	b := browse(t, "http://"+d.metrics)
	const lost = `[id="gpu-0000:02:00.0"] .power `
	b.awaitText(lost, "36 W")
	gpus[1].Remove()
	b.awaitText(lost, "device lost")
	b.await(`[...document.querySelectorAll(".power .scale")].map(s => s.innerText)`, "750 W,750 W,750 W")
	b.await(fmt.Sprintf("document.querySelector(%q).getBBox().y", lost+".line"), "95")
}

func TestPageKeepsTheSelectionAndTheFocusWhileOtherGPUsFail(t *testing.T) {
	t.Parallel()
	host, gpus := pageHost(t, 4)
	d := start(t, "--host-root", host.Root)
	b := browse(t, "http://"+d.metrics)
	b.awaitText("#verdict", "4 GPUs healthy")
	gpus[2].Remove()
	b.awaitText("nav", "GPU 2")
	b.eval(`document.querySelector("nav a").focus()`)
	b.eval(`getSelection().selectAllChildren(document.querySelector(".gpu.fail .faults li > :last-child"))`)
	selected := b.eval("getSelection()")
	if !strings.Contains(selected, "power-cycle") {
		t.Fatalf("the selection is %q", selected)
	}
	gpus[0].Remove()
	b.awaitText("nav", "GPU 0", "GPU 2")
	d.cli("health", "ack", "0")
	b.awaitText("#notices", "GPU 0")
	b.await("getSelection()", selected)
	b.await(`getSelection().anchorNode.closest(".gpu").id`, "gpu-0000:03:00.0")
	b.await("decodeURIComponent(document.activeElement.hash)", "#gpu-0000:03:00.0")

	// Rows also change places, as faults do when one gets worse.
	b.eval(`document.querySelector("#gpus").prepend(document.getElementById("gpu-0000:04:00.0"))`)
	b.awaitText(".gpu", "GPU 0")
	b.await("getSelection()", selected)
}

func TestPageOnAPhoneCutsNoTextAndTellsPodsApart(t *testing.T) {
	t.Parallel()
	host, gpus := pageHost(t, 4)
	const set = "vllm-llama-3-1-405b-instruct-fp8-decode-7d9f8c6b54-"
	k := kubelettest.Start(t, kubelettest.Pod(set+"x7k2p", "amd.com/gpu", "0000:01:00.0"), kubelettest.Pod(set+"m4q9z", "amd.com/gpu", "0000:02:00.0"))
	d := start(t, "--host-root", host.Root, "--kubelet-socket", k.Socket)
	b := browse(t, "http://"+d.metrics)
	b.call("Emulation.setDeviceMetricsOverride", `{"width": 390, "height": 800, "deviceScaleFactor": 2, "mobile": true}`)
	b.awaitText(".gpu .tenant", set+"x7k2p")
	b.awaitText(".gpu + .gpu .tenant", set+"m4q9z")
	gpus[3].Remove()
	b.awaitText(".gpu.fail .heat", "device lost")
	b.await(`[...document.querySelectorAll("main :not(svg, svg *)")].filter(e => e.clientWidth && e.scrollWidth > e.clientWidth + 1).map(e => e.outerHTML)`, "")
	b.await("document.documentElement.scrollWidth", "390")
}

func TestPageShowsAStopAndARestartAndClaimsNoIdlenessThatItHasNotSeen(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	b := browse(t, "http://"+d.metrics)
	b.awaitText("#workloads", "notebook")
	d.stop(syscall.SIGTERM)
	b.await(`/unreachable\. What you see is (\d+) s old, from .* UTC/.exec(document.querySelector("#offline").innerText)?.[1] >= 5`, "true")
	b.await(`getComputedStyle(document.querySelector("main")).opacity`, "1")

	start(t, "--demo", "--metrics-address", d.metrics)
	b.awaitCount("#offline[hidden]", 1)
	b.awaitText("#started", "rdcd started")
	b.awaitCount(".mark.start", 8*4)
	b.awaitText("#workloads", "allocated but idle")
	b.await(`/started (\d+) s ago/.exec(document.querySelector("#started").innerText)[1] >= 30`, "true")
}

func TestPageSaysAtTheTopWhatTheVerdictLeavesOut(t *testing.T) {
	t.Parallel()
	b := browse(t, "http://"+start(t).metrics)
	b.awaitText("#verdict h2", "no GPU has been found")

	host, gpus := pageHost(t, 2)
	k := kubelettest.Start(t, kubelettest.Pod("train", "amd.com/gpu", "0000:01:00.0"))
	config := filepath.Join(t.TempDir(), "rdcd.yaml")
	writeConfig := func(text string) {
		if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	writeConfig("interval: 1s")
	d := start(t, "--host-root", host.Root, "--kubelet-socket", k.Socket, "--config", config)
	b.call("Page.navigate", fmt.Sprintf(`{"url": "http://%s"}`, d.metrics))
	b.awaitText("#workloads", "ml/train")
	b.awaitCount("#notices", 0)

	k.Stop()
	b.awaitText("#verdict #notices", "the kubelet has vanished")
	b.awaitText("#verdict h2", "2 GPUs healthy, and 1 more to look at")
	k.Restart()
	b.awaitCount("#notices", 0)

	gpus[1].Remove()
	b.awaitText("#verdict h2", "1 GPU failing")
	d.cli("health", "ack", "1")
	b.awaitText("#verdict #notices", "acknowledged", "GPU 1", "fallen off the bus")

	writeConfig("interval: soon")
	if err := d.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	b.awaitText("#verdict #notices", "soon", "Fix:")
}
