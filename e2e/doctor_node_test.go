package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/doctor"
	"github.com/rdcd/rdcd/internal/module/moduletest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/nvml/nvmltest"
)

// runDoctor examines a host without ROCm or this machine's libraries, unless args say otherwise.
func runDoctor(t *testing.T, host string, args ...string) result {
	t.Helper()
	empty := t.TempDir()
	if !slices.Contains(args, "--disabled-sources") {
		args = append(args, "--disabled-sources", systemSources)
	}
	return run(t, append([]string{"doctor", "--host-root", host, "--rocm-path", empty, "--pause-file", filepath.Join(empty, "pause")}, args...)...)
}

type diagnosis struct {
	doctor.Report
	t *testing.T
}

func diagnose(t *testing.T, wantCode int, host string, args ...string) diagnosis {
	t.Helper()
	r, d := runDoctor(t, host, append(args, "--output", "json")...), diagnosis{t: t}
	if err := json.Unmarshal([]byte(r.stdout), &d.Report); err != nil || r.code != wantCode || d.Monitorable != (wantCode == 0) {
		t.Fatalf("exit status %d, want %d; %v\n%s%s", r.code, wantCode, err, d.Text(), r.stderr)
	}
	for _, f := range d.Findings {
		if f.Severity != "note" && f.Fix == "" {
			t.Errorf("%+v has no fix", f)
		}
	}
	return d
}

func (d diagnosis) finds(code, text string) {
	d.t.Helper()
	if !slices.ContainsFunc(d.Findings, func(f doctor.Finding) bool { return f.Code == code && strings.Contains(f.Text, text) }) {
		d.t.Errorf("no finding %s with %q:\n%s", code, text, d.Text())
	}
}

func TestDoctorFitsEightPartitionedGPUsOnOneScreen(t *testing.T) {
	t.Parallel()
	host := amdgputest.NewHost(t)
	host.Write("sys/module/amdgpu/version", "6.10.5\n")
	host.Write("dev/kfd", "")
	for i := range 8 {
		host.AddGPU(fmt.Sprintf("0000:%dc:00.0", i), amdgputest.MI300X()).Repartition("CPX")
	}
	r := runDoctor(t, host.Root)
	for _, want := range []string{"amdgpu 6.10.5 on 8 GPUs", "/dev/kfd allowed", "8 × AMD Instinct MI300X", "CPX, 8 partitions", "0000:7c:00.0", "slowest RDC", "can be monitored.\n"} {
		if !strings.Contains(r.stdout, want) {
			t.Errorf("no %q", want)
		}
	}
	lines := strings.Split(r.stdout, "\n")
	t.Log("\n" + r.stdout)
	if r.code != 0 || r.stderr != "" || len(lines) > 24 {
		t.Errorf("exit status %d, %d lines, and %q", r.code, len(lines), r.stderr)
	}
}

func TestDoctorFailsANodeWithoutAReadableGPU(t *testing.T) {
	t.Parallel()
	host := amdgputest.NewHost(t)
	diagnose(t, 1, host.Root).finds("no_gpu_readable", "no GPU was found")

	gpu := host.AddGPU("0000:0c:00.0", amdgputest.Files{"vendor": "0x1002\n", "class": "0x120000\n"})
	gpu.Delete("driver")
	bundle := filepath.Join(t.TempDir(), "node.tar.gz")
	diagnose(t, 1, host.Root, "--bundle", bundle).finds("gpu_without_driver", "0000:0c:00.0")
	diagnose(t, 1, bundle).finds("gpu_without_driver", "0000:0c:00.0")
}

func TestDoctorNamesAGPUThatHangsAndStillWritesItsBundle(t *testing.T) {
	t.Parallel()
	host, bundle := amdgputest.NewHost(t), filepath.Join(t.TempDir(), "node.tar.gz")
	host.AddGPU("0000:0c:00.0", amdgputest.MI300X())
	host.AddGPU("0000:2c:00.0", amdgputest.MI300X()).Block("gpu_metrics")
	diagnose(t, 1, host.Root, "--bundle", bundle).finds("gpu_hangs", "of 0000:2c:00.0 hangs")
	if !strings.Contains(unzipped(t, bundle), `gpu_metrics": "no answer in`) {
		t.Error("the bundle does not name the file that hangs")
	}
}

func TestDoctorSamplesTheProfilerOnlyIfActive(t *testing.T) {
	t.Parallel()
	n := newProfiledNode(t, moduletest.Options{})
	d := diagnose(t, 0, n.host, "--rocm-path", n.Path)
	if len(n.Calls("init")) != 1 || len(n.Calls("get")) != 0 {
		t.Errorf("the module got the calls %q\n%s", n.Calls(""), d.Text())
	}
	diagnose(t, 0, n.host, "--rocm-path", n.Path, "--active").finds("profiler_sample", "profiler gave a sample")
	if len(n.Calls("get")) == 0 {
		t.Errorf("the module got the calls %q", n.Calls(""))
	}
}

func TestDoctorReportsABrokenModuleAndPassesTheNode(t *testing.T) {
	t.Parallel()
	n := newProfiledNode(t, moduletest.Options{})
	n.Fault("init", "abort")
	diagnose(t, 0, n.host, "--rocm-path", n.Path).finds("restarting", "SIGABRT")
	os.Remove(n.SMI)
	d := diagnose(t, 0, n.host, "--rocm-path", n.Path)
	d.finds("not_loadable", "needs libamd_smi.so.26")
	t.Log("\n" + d.Text())
}

func TestDoctorLeavesPausedAndSleepingGPUsAlone(t *testing.T) {
	t.Parallel()
	n := newProfiledNode(t, moduletest.Options{})
	pause, status := filepath.Join(t.TempDir(), "pause"), filepath.Join(n.host, "sys/bus/pci/devices/0000:0c:00.0/power/runtime_status")
	for name, content := range map[string]string{pause: "", status: "suspended\n"} {
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	diagnose(t, 0, n.host, "--rocm-path", n.Path).finds("gpu_suspended", "0000:0c:00.0")
	diagnose(t, 0, n.host, "--rocm-path", n.Path, "--pause-file", pause, "--active").finds("paused", pause)
	if calls := n.Calls(""); len(calls) > 0 {
		t.Errorf("the module got the calls %q", calls)
	}
	diagnose(t, 0, n.host, "--rocm-path", n.Path, "--active").finds("profiler_sample", "")
}

func TestDoctorReadsNVIDIAGPUsAndKeepsTheirIdentityOutOfTheBundle(t *testing.T) {
	t.Setenv("LD_LIBRARY_PATH", nvmltest.Build(t).Folder)
	bundle := filepath.Join(t.TempDir(), "node.tar.gz")
	d := diagnose(t, 0, t.TempDir(), "--disabled-sources", "sysman,levelzero", "--bundle", bundle)
	t.Log("\n" + d.Text())
	if len(d.Devices) < 2 || d.Devices[0].Readings == 0 || d.Devices[0].UUID == "" || len(d.Costs) == 0 {
		t.Fatal("the GPUs were not read")
	}
	content := unzipped(t, bundle)
	for _, gpu := range d.Devices {
		for _, secret := range []string{gpu.UUID, gpu.Serial} {
			if secret != "" && strings.Contains(content, secret) {
				t.Errorf("the bundle holds %q", secret)
			}
		}
	}
	if replay := diagnose(t, 1, bundle, "--disabled-sources", "sysman"); len(replay.Devices)+len(replay.Libraries) > 0 {
		t.Errorf("a replay loaded a library:\n%s", replay.Text())
	}
}

func TestDoctorExitsWithTwoWhenItCannotDoAsAsked(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cut := filepath.Join(dir, "cut.tar.gz")
	if err := os.WriteFile(cut, []byte("\x1f\x8b\x08"), 0o644); err != nil {
		t.Fatal(err)
	}
	for want, args := range map[string][]string{
		"unknown flag":     {"--grpc-address", "127.0.0.1:0"},
		"use one of":       {"--output", "csv"},
		"unexpected":       {"node.tar.gz"},
		"does not exist":   {"--host-root", filepath.Join(dir, "missing")},
		"damaged":          {"--host-root", cut},
		"no source":        {"--disabled-sources", "nvlm"},
		"needs the name":   {"--bundle", ""},
		"no regular file":  {"--bundle", dir},
		"no such file or ": {"--bundle", filepath.Join(dir, "missing", "node.tar.gz")},
	} {
		if r := runDoctor(t, dir, args...); r.code != 2 || r.stdout != "" || !strings.Contains(r.stderr, want) {
			t.Errorf("%q gave %+v, want status 2 and %q", args, r, want)
		}
	}
}
