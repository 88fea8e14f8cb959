package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
	"github.com/rdcd/rdcd/internal/workload/kubelettest"
)

func TestPageFollowsAGPUBehindAProxyAndKeepsTheViewersPlace(t *testing.T) {
	t.Parallel()
	host, gpus := pageHost(t, 8)
	d := start(t, "--host-root", host.Root)
	var cut atomic.Bool
	forward := http.StripPrefix("/nodes/a", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: d.metrics}))
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if cut.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)

	b := browse(t, proxy.URL+"/nodes/a/")
	b.awaitText("#verdict", "8 GPUs healthy")
	b.awaitText(".gpu", "GPU 0", "0000:01:00.0", "140 W", "43 °C")
	b.await(`document.querySelector("footer a").pathname`, "/nodes/a/metrics")
	b.await(`document.body.innerText.includes("Simulated")`, "false")
	b.eval(`(window.unreloaded = true, document.querySelector("#unused summary").click(), scrollTo(0, 200))`)

	gpus[7].Remove()
	b.awaitText("#verdict", "1 GPU failing, 7 healthy", "GPU 7")
	b.awaitText(".gpu.fail", "GPU 7", "FAIL", "fallen off the bus", "power-cycle", "device lost")
	b.awaitCount(".gpu.fail .absent", 4)
	b.await(`[window.unreloaded, document.querySelector("#unused").open, scrollY > 150]`, "true,true,true")
	b.checkClean()

	cut.Store(true)
	b.awaitText("#offline:not([hidden])", "unreachable", "502")
	cut.Store(false)
	b.awaitCount("#offline[hidden]", 1)
}

// partitionedHost has 64 partitions. Those of GPU N are 10 N % busy.
func partitionedHost(t *testing.T) *amdgputest.Host {
	t.Helper()
	host := amdgputest.NewHost(t)
	for i := range 8 {
		g := host.AddGPU(fmt.Sprintf("0000:0%d:00.0", i+1), amdgputest.MI300X())
		// The first GPU has no table, and so no figures for its partitions. The table has eight dies for each partition.
		if i > 0 {
			busy := slices.Repeat([]uint64{10 * uint64(i)}, 8*8)
			g.Write("gpu_metrics", amdgputest.Table(1, 8, amdgputest.Members{gpumetrics.CurrentPower: {400}, gpumetrics.GfxBusy: busy}))
		}
		g.Repartition("CPX")
	}
	return host
}

func TestPageShowsMarkupAsTextAndSixtyFourPartitions(t *testing.T) {
	t.Parallel()
	host := partitionedHost(t)
	name := `"'></span></td></svg><img src=x onerror=alert(1)><script>window.ran=1</script>{{.}}&amp;` + strings.Repeat("w", 150)
	k := kubelettest.Start(t, kubelettest.Pod(name, "amd.com/cpx_nps4", "0000:01:00.0"))
	d := start(t, "--host-root", host.Root, "--kubelet-socket", k.Socket)
	d.awaitPods("0/0=" + name)

	b := browse(t, "http://"+d.metrics)
	// Once as the browser parsed it, and once as the script put it in.
	for _, pod := range []string{name, "<i>" + name} {
		k.SetPods(kubelettest.Pod(pod, "amd.com/cpx_nps4", "0000:01:00.0"))
		for _, place := range []string{"#workloads", ".gpu .identity"} {
			b.awaitText(place, "ml/"+pod+"/main")
		}
		b.await(`document.querySelector(".partitions li > :last-child").title`, "ml/"+pod+"/main")
		b.awaitCount("main img, main script", 0)
		b.await("window.ran", "undefined")
	}
	b.awaitText(".partitions li", "…www")
	b.awaitCount(".partitions li", 64)
	b.awaitCount(".chart", 8*4)
	b.awaitText(".gpu:last-of-type .partitions", "7.0 70 %", "7.7 70 %")
	b.awaitCount(".partitions rect", 56)
	b.awaitText(".partitions", "0.7 load: not supported")
	b.await(`document.querySelector(".partitions").offsetHeight < 60`, "true")
	b.checkClean()
}

func TestPageOfTheDemoNeedsThePasswordAndSaysWhenTheDaemonHasGone(t *testing.T) {
	t.Parallel()
	hash, err := bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost)
	config := filepath.Join(t.TempDir(), "web.yaml")
	if err == nil {
		err = os.WriteFile(config, fmt.Appendf(nil, "basic_auth_users: {operator: %q}", hash), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	d := launch(t, nil, "--demo", "--web-config-file", config)
	for _, user := range []string{"", "operator:wrong@"} {
		if _, err := httpGet(httpClient, "http://"+user+d.metrics); err == nil || !strings.Contains(err.Error(), "401") {
			t.Errorf("as %q: %v", user, err)
		}
	}

	b := browse(t, "http://operator:right@"+d.metrics)
	b.awaitText("header", "Simulated")
	b.awaitText("#workloads", "simulated/train-0/main\trunning\t0, 1, 2, 3", "simulated/notebook/main", "job 4242")
	b.awaitCount(".chart .line", 8*4)
	b.eval(`window.first = document.querySelector(".line").getAttribute("d")`)
	b.await(`window.first == document.querySelector(".line").getAttribute("d")`, "false")
	for scheme, colour := range map[string]string{"light": "rgb(244, 245, 247)", "dark": "rgb(14, 17, 22)"} {
		b.call("Emulation.setEmulatedMedia", fmt.Sprintf(`{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme))
		b.await("getComputedStyle(document.body).backgroundColor", colour)
	}
	b.checkClean()

	// The policy lets no script run but the page's own.
	b.eval(`document.body.append(Object.assign(document.createElement("script"), {textContent: "window.ran = 1"}))`)
	b.await("window.ran", "undefined")

	d.stop(syscall.SIGTERM)
	b.awaitText("#offline:not([hidden])", "unreachable", "UTC")
}
