package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/internal/module/moduletest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/probe/probetest"
	"github.com/rdcd/rdcd/internal/testenv"
)

type sourceStatus struct {
	Name, State, Detail string
	Libraries           []struct{ Path, Version string }
}

// awaitSource waits until rdcd status shows a source in a state.
func (d *daemon) awaitSource(name, state, detail string) (found sourceStatus) {
	d.t.Helper()
	d.eventually(func() error {
		var status struct{ Sources []sourceStatus }
		if err := json.Unmarshal([]byte(d.cli("status", "-o", "json")), &status); err != nil {
			return err
		}
		for _, found = range status.Sources {
			if found.Name == name && found.State == state && strings.Contains(found.Detail, detail) {
				return nil
			}
		}
		return fmt.Errorf("the sources are %+v, want %s %s (%s)", status.Sources, name, state, detail)
	})
	return found
}

// runtimesSeeing returns a ROCm root in which HIP and HSA both see MI300X devices.
func runtimesSeeing(t *testing.T, addresses ...string) probetest.Root {
	t.Helper()
	root := probetest.NewRoot(t).Build("hip", "-DROCM6").Build("hsa")
	root.SetGPUs("hip", agents(addresses...)...)
	root.SetGPUs("hsa", agents(addresses...)...)
	return root
}

func agents(addresses ...string) (gpus []probetest.GPU) {
	for i, address := range addresses {
		gpus = append(gpus, probetest.GPU{Address: address, Node: uint32(i + 1), Architecture: "gfx942", ComputeUnits: 38, MemoryBytes: 24 << 30})
	}
	return gpus
}

func TestAGPUThatHIPLacksIsAFindingEverywhereUntilItIsMended(t *testing.T) {
	t.Parallel()
	host, root := amdgputest.NewHost(t), runtimesSeeing(t, "0c:00.0", "2c:00.0")
	for _, address := range []string{"0c:00.0", "2c:00.0"} {
		firmware := amdgputest.Files{"fw_version/smc_fw_version": "0x00556300\n", "fw_version/uvd_fw_version": "0x00000000\n"}
		host.AddGPU(address, amdgputest.MI300X(), firmware).Repartition("SPX")
	}
	root.SetGPUs("hip", agents("0c:00.0")...)
	d := startWith(t, []string{"ROCR_VISIBLE_DEVICES=0"}, "--host-root", host.Root, "--rocm-path", root.Path)
	d.awaitSource("hsa", "ready", "")
	d.awaitMetric(1, "rdcd_finding", "code", "gpu_count_mismatch", "severity", "fault")
	d.awaitMetric(1, "rdcd_library_info", "library", "hip", "version", "6.3.42134", "path", root.Path+"/lib/libamdhip64.so.5")
	d.awaitMetric(1, "rdcd_gpu_firmware_info", "gpu", "1", "version", "0x00556300")
	d.awaitMetric(1, "rdcd_gpu_firmware_info", "gpu", "1") // and none for what the chip lacks

	const text = "the kernel has 2 GPUs, HIP sees 1; HIP lacks 0000:2c:00.0; likely cause: HSA sees it"
	out := d.cli("discover")
	if !strings.Contains(out, text) || strings.Contains(out, "looked in") || strings.Count(d.log.String(), text) != 1 {
		t.Errorf("discover prints\n%s", out)
	}
	if out := d.cli("status", "--all"); !strings.Contains(out, "looked in") {
		t.Errorf("status --all prints\n%s", out)
	}
	root.SetGPUs("hip", agents("2c:00.0", "0c:00.0")...)
	if out := d.cli("discover"); strings.Contains(out, "gpu_count_mismatch") || len(d.scrape().Find("rdcd_finding", "code", "gpu_count_mismatch")) > 0 {
		t.Errorf("discover prints\n%s", out)
	}

	d.cli("pause")
	starts := root.Read("hsa.starts")
	wantRefusal(t, run(t, "discover", "-s", d.socket), "paused")
	if root.Read("hsa.starts") != starts {
		t.Error("HSA started during a pause")
	}
}

func TestRuntimesFillTheGapsButKeepNoLostGPUAlive(t *testing.T) {
	t.Parallel()
	host, root := amdgputest.NewHost(t), runtimesSeeing(t, "0c:00.0", "0c:00.1", "4c:00.0")
	gpu := host.AddGPU("0c:00.0", amdgputest.MI300X(), amdgputest.Files{"current_compute_partition": "DPX\n"}) // with no KFD node
	d := start(t, "--host-root", host.Root, "--rocm-path", root.Path)
	d.cli("discover")
	wantDevices := func(want ...string) {
		t.Helper()
		var got []string
		for _, device := range decodeOutput[[]struct {
			PCI, State, Architecture string
			Units                    int `json:"compute_units"`
		}](t, d.cli("devices", "-o", "json")) {
			got = append(got, fmt.Sprintf("%s %s %s %d", device.PCI[5:], device.State, device.Architecture, device.Units))
		}
		if !slices.Equal(got, want) {
			t.Errorf("the devices are %q, want %q", got, want)
		}
	}
	wantDevices("0c:00.0 present gfx942 0", "0c:00.0 present gfx942 38", "0c:00.0 present gfx942 38", "4c:00.0 present gfx942 38")

	gpu.Remove()
	d.awaitMetric(0, "rdcd_gpu_up", "pci", "0000:0c:00.0")
	d.awaitSource("hip", "starting", "have not changed")
	d.cli("discover") // the doubles still list it
	wantDevices("0c:00.0 lost gfx942 0", "4c:00.0 present gfx942 38")
}

func TestNothingOpensASuspendedGPUUnasked(t *testing.T) {
	t.Parallel()
	n := newProfiledNode(t, moduletest.Options{})
	asleep := amdgputest.NewHost(t)
	asleep.AddGPU("0c:00.0", amdgputest.Radeon(), amdgputest.Files{"power/runtime_status": "suspended\n"})
	root := runtimesSeeing(t, "0c:00.0")
	d := start(t, "--host-root", asleep.Root, "--rocm-path", root.Path)
	d.awaitSource("hsail", "not_installed", "")
	for _, name := range []string{"hip", "hsa", "profiler"} {
		d.awaitSource(name, "starting", "suspended")
	}
	// Neither a probe nor the profiler will ever offer this, so nothing is pending.
	if l := d.dmon("RDCD_FI_REMAP_PENDING")[0]; !strings.HasPrefix(l.Reason, "not supported") || root.Read("hip.starts")+root.Read("hsa.starts") != "" {
		t.Errorf("got %+v", l)
	}
	d.cli("discover")
	d.awaitSource("hip", "ready", "")
	d.awaitSource("profiler", "not_installed", "")

	// A watch on an awake GPU asks for the profiler, whatever its neighbour does.
	neighbour := amdgputest.NewHost(t)
	neighbour.Root = n.host
	neighbour.AddGPU("8c:00.0", amdgputest.Radeon(), amdgputest.Files{"power/runtime_status": "suspended\n"})
	n.awaitWaves(n.start(nil, "--fields", "802"))
}

func TestACrashHangOrLeakInInitCostsOnlyThatProbe(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"hip", "hsa"} {
		root := runtimesSeeing(t, "0c:00.0")
		root.Write(name+".init", "abort")
		d := start(t, "--rocm-path", root.Path, "--worker-memory", "128MiB", "--disabled-sources", systemSources+",rocm")
		d.awaitSource(name, "init_failed", "SIGABRT")
		d.awaitMetric(1, "rdcd_gpu_up", "pci", "0000:0c:00.0")

		root.Write(name+".init", "leak")
		d.cli("discover")
		d.awaitSource(name, "init_failed", "memory cap")

		root.Write(name+".init", "hang")
		wantRefusal(t, run(t, "discover", "-s", d.socket, "--timeout", "2s"), "did not answer")
		d.eventually(func() error {
			if starts := root.Read(name + ".starts"); starts != "xxx" {
				return fmt.Errorf("it started %d times", len(starts))
			}
			return nil
		})
		d.cli("pause") // returns only once the hung worker has gone
		root.Write(name+".init", "")
		d.cli("resume")
		d.cli("discover")
		d.awaitSource(name, "ready", "")
	}
}

func TestRealRuntimesGiveTheirVersionsAndNoDevice(t *testing.T) {
	if _, err := os.Stat("/dev/kfd"); err == nil {
		t.Skip("needs a machine without an AMD GPU")
	}
	for _, c := range []struct{ name, debian, conda, file string }{
		{"hip", "libamdhip64-5", "hip-runtime-amd", "libamdhip64.so."},
		{"hsa", "libhsa-runtime64-1", "rocr-runtime", "libhsa-runtime64.so."},
	} {
		check := func(t *testing.T, root, release string) {
			t.Parallel()
			d := start(t, "--rocm-path", root)
			l := d.awaitSource(c.name, "ready", "no device").Libraries[0]
			file, _ := filepath.EvalSymlinks(l.Path)
			// HIP's version starts as its release's does. HSA has a numbering of its own.
			if !strings.HasPrefix(l.Path, root) || strings.Count(l.Version, ".") != 2 || !strings.HasPrefix(filepath.Base(file), c.file+l.Version) ||
				c.name == "hip" && !strings.HasPrefix(l.Version, release[:4]) {
				t.Errorf("release %s, in %s, gives %+v", release, file, l)
			}
		}
		t.Run(c.debian, func(t *testing.T) {
			root, release := probetest.Debian(t, c.debian)
			check(t, root.Path, release)
		})
		t.Run(c.conda, func(t *testing.T) {
			prefix, release := probetest.Conda(t, c.conda)
			check(t, prefix, release)
		})
	}
}

func TestNoPermissionOnKFDIsNotTheFindingForNoKFD(t *testing.T) {
	t.Parallel()
	host, dir := amdgputest.NewHost(t), shortTempDir(t)
	host.AddGPU("0c:00.0", amdgputest.MI300X())
	host.Write("dev/null", "")
	start(t, "--host-root", host.Root).awaitMetric(1, "rdcd_finding", "code", "kfd_missing", "severity", "warning")

	host.Write("dev/kfd", "")
	for path, mode := range map[string]os.FileMode{filepath.Join(host.Root, "dev/kfd"): 0o444, host.Root: 0o755, filepath.Dir(host.Root): 0o755, dir: 0o777} {
		if err := os.Chmod(path, mode); err != nil {
			t.Fatal(err)
		}
	}
	var log syncBuffer
	cmd := exec.CommandContext(t.Context(), binary, "--host-root", host.Root, "--rocm-path", dir, "--disabled-sources", systemSources,
		"--metrics-address", "127.0.0.1:0", "--grpc-address", "127.0.0.1:0", "--grpc-socket", dir+"/socket", "--pause-file", dir+"/pause")
	cmd.Env = cleanEnviron()
	cmd.Stderr = &log
	if os.Geteuid() == 0 { // root may open anything
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	testenv.Eventually(t, func() error {
		if text := log.String(); !strings.Contains(text, "kfd_permission_denied") || strings.Contains(text, "kfd_missing") {
			return fmt.Errorf("the log is\n%s", text)
		}
		return nil
	})
}

func TestAModuleCannotTakeTheNameOfASource(t *testing.T) {
	status := decodeOutput[struct{ Sources []sourceStatus }](t, start(t).cli("status", "-o", "json"))
	for _, s := range status.Sources {
		wantRefusal(t, run(t, "--rocm-path", t.TempDir(), "--modules", s.Name+"=/lib/other.so", "--metrics-address", "127.0.0.1:0", "--grpc-address", "127.0.0.1:0"), "built-in source")
	}
}
