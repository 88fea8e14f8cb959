package module_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/module/moduletest"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
)

func TestEachWayOfNotStartingIsAStateWithItsCause(t *testing.T) {
	for name, c := range map[string]struct {
		options moduletest.Options
		spoil   func(*host)
		state   source.State
		detail  string
	}{
		"no library":       {spoil: func(h *host) { os.Remove(h.Module) }, state: source.NotInstalled, detail: "lib/rdc"},
		"no dependency":    {spoil: func(h *host) { os.Remove(h.SMI) }, state: source.NotLoadable, detail: "needs libamd_smi.so.26"},
		"not a library":    {spoil: func(h *host) { h.Write("lib/rdc/librdc_rocp.so", "text") }, state: source.NotLoadable, detail: "too short"},
		"no init":          {options: moduletest.Options{Without: "rdc_module_init"}, state: source.NoEntryPoint, detail: "lacks rdc_module_init"},
		"init refuses":     {spoil: func(h *host) { h.Fault("init", "status=11") }, state: source.InitFailed, detail: "insufficient resources"},
		"init is nonsense": {spoil: func(h *host) { h.Fault("init", "status=4242") }, state: source.InitFailed, detail: "undefined status 4242"},
		"query refuses":    {spoil: func(h *host) { h.Fault("query", "status=2") }, state: source.InitFailed, detail: "RDC_ST_SMI_ERROR"},
		"query overruns":   {spoil: func(h *host) { h.Fault("query", "garbage") }, state: source.InitFailed, detail: "8192 is the most"},
		"AMD SMI fails":    {options: moduletest.Options{SMIStatus: 34}, state: source.InitFailed, detail: "amdsmi_init failed with status 34"},
		"bad rate unit":    {spoil: func(h *host) { h.config.RateUnit = "hour" }, state: source.InitFailed, detail: `"hour"`},
	} {
		t.Run(name, func(t *testing.T) {
			h := prepare(t, c.options)
			if c.spoil != nil {
				c.spoil(h)
			}
			h.start().await(c.state, c.detail)
			h.want("---", field.ActiveWaves)
			if gets := h.Calls("get"); gets != nil {
				t.Errorf("a module that did not start was read: %q", gets)
			}
		})
	}
}

func TestDisabledIsKnownByBothOfItsCodesAndOutranksAMDSMIsFailure(t *testing.T) {
	t.Setenv("RDC_DISABLE_ROCP", "yes")
	for _, release := range []int{603, 700} {
		prepare(t, moduletest.Options{Release: release, SMIStatus: 34}).start().await(source.Disabled, "RDC_ST_DISABLED_MODULE")
	}
}

func TestModuleInstalledLaterIsFound(t *testing.T) {
	h := prepare(t, moduletest.Options{})
	h.spec.Timings.Recheck = h.spec.Timings.Backoff
	if err := os.Rename(h.Module, h.Module+".away"); err != nil {
		t.Fatal(err)
	}
	h.start().await(source.NotInstalled, h.Path)
	if err := os.Rename(h.Module+".away", h.Module); err != nil {
		t.Fatal(err)
	}
	h.await(source.Ready, h.Module)
}

func TestStartUpFollowsTheOrderThatEveryReleaseNeeds(t *testing.T) {
	t.Setenv("HSA_TOOLS_LIB", "libtool.so")
	t.Setenv("ROCR_VISIBLE_DEVICES", "1")
	t.Setenv("RDC_LOG", "DEBUG")
	h := prepare(t, moduletest.Options{Devices: gpus(1)})
	d := h.start().await(source.Ready, "ROCm 7.0")
	want := []string{
		"env ROCPROFILER_METRICS_PATH=" + filepath.Join(h.Path, "share", "rocprofiler-sdk"), "env RDC_LOG=DEBUG",
		"env ROCPROFILER_SAMPLE_OUTPUT_FILE=stderr", "env ROCPROFILER_ONDEMAND_QUEUE=1",
		"amdsmi_init 2", "init 0", "query",
	}
	if got := h.Calls(""); !slices.Equal(got, want) || len(d.Fields) != 55 {
		t.Errorf("listing %d fields took the calls %q, want 55 and %q", len(d.Fields), got, want)
	}

	h.want("T", field.ActiveCycles)
	h.stop()
	want = []string{"get 1 1023:802", "get 1 0:854", "watch 1 0:801", "get 1 0:801"}
	if got := h.Calls(""); !slices.Equal(got[len(got)-len(want):], want) {
		t.Errorf("the calls were %q, want them to end with %q", got, want)
	}
}

func TestEachTelemetrySymbolMayBeMissingAlone(t *testing.T) {
	testenv.Slow(t)
	for symbol, pattern := range map[string]string{"query": "TTT", "watch": "TTT", "unwatch": "TTT", "value_get": "---"} {
		for _, noBootstrap := range []bool{false, true} {
			symbol := "rdc_telemetry_fields_" + symbol
			h := prepare(t, moduletest.Options{Without: symbol, NoBootstrap: noBootstrap}).start()
			if d := h.await(source.Ready, "lacks "+symbol+": RDC_ST_FAIL_LOAD_MODULE"); !slices.Contains(d.Fields, field.ActiveWaves) {
				t.Errorf("without %s the fields are %v", symbol, d.Fields)
			}
			h.want(pattern, field.ActiveWaves)
			_ = h.Unwatch(t.Context(), h.pairs(field.ActiveWaves))
			h.want(pattern, field.ActiveCycles)
			if v := h.read(field.ActiveCycles)[h.pairs(field.ActiveCycles)[0]]; !v.Present() && !strings.Contains(v.Text(), "RDC_ST_FAIL_LOAD_MODULE") {
				t.Errorf("without %s a read gives %v", symbol, v)
			}
		}
	}
}

func TestPairsThatCannotBeServedNeverReachTheLibrary(t *testing.T) {
	h := prepare(t, moduletest.Options{}).start()
	h.want("---", field.Energy, field.FP16Share, 829)
	if calls := slices.Concat(h.Calls("get"), h.Calls("watch")); calls != nil {
		t.Errorf("the library was called with %q", calls)
	}
}

func TestAnotherModuleServesAnyFieldInAddressOrderAndIsDestroyed(t *testing.T) {
	h := prepare(t, moduletest.Options{Other: true, NoSMI: true, NoBootstrap: true})
	h.config.RateUnit = "millisecond" // which concerns AMD's module only
	_ = h.start().Watch(t.Context(), h.pairs(300))
	if d := h.await(source.Ready, "libother.so"); !slices.Equal(d.Fields, []field.ID{2, 300, 806}) {
		t.Errorf("its fields are %v", d.Fields)
	}
	h.want("TTT", 300, 806)
	if got := h.read(2)[h.pairs(2)[1]]; got != source.Text("GPU on node 198") {
		t.Errorf("the second GPU's name is %v", got)
	}
	if got := h.read(300)[h.pairs(300)[0]]; got != source.Int(199300) {
		t.Errorf("an integer arrived as %#v", got)
	}
	h.stop()
	if h.Calls("destroy") == nil || h.Calls("get 1 1023") != nil {
		t.Errorf("the calls were %q", h.Calls(""))
	}
}
