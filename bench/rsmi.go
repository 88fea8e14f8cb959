package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// inventedSensors stand in for those that the capture lacks.
var inventedSensors = map[string]string{
	"vendor": "0x1002", "device": "0x74a2", "gpu_busy_percent": "50", "mem_info_vram_used": "297771008", "mem_info_vram_total": "206141652992",
	"hwmon/hwmon0/name": "amdgpu", "hwmon/hwmon0/power1_label": "PPT", "hwmon/hwmon0/power1_input": "140000000",
	"hwmon/hwmon0/temp2_label": "junction", "hwmon/hwmon0/temp2_input": "43000",
	"hwmon/hwmon0/temp3_label": "mem", "hwmon/hwmon0/temp3_input": "37000",
}

// rsmiFields are the sensors that peers/rsmi.c reads, and what rdcd takes from the table.
var rsmiFields = slices.Concat([]field.ID{
	field.JunctionTemperature, field.MemoryTemperature, field.Power, field.Utilization, field.MemoryUsed,
	field.MemoryActivity, field.Energy, field.GPUClock, field.MemoryClock, field.PCIeSpeed, field.PCIeWidth, field.PCIeReplays,
	field.AccumulationCounter, field.PowerResidency, field.ThermalResidency, field.HBMResidency, field.RegulatorResidency, field.ProchotResidency,
}, field.LinkUp, field.LinkRead, field.LinkWritten)

func measureRSMI(ctx context.Context, l *harness) ([]row, error) {
	lib := filepath.Join(l.rocm, "lib")
	if _, err := os.Stat(filepath.Join(lib, "librocm_smi64.so")); err != nil {
		return nil, missing("librocm_smi64.so is not in " + lib + "; set -rocm")
	}
	if exec.CommandContext(ctx, "unshare", "-rm", "true").Run() != nil {
		return nil, missing("`unshare -rm` fails, and the library reads only /sys")
	}
	root, err := l.capture(ctx, "mi308x-cpx")
	if err != nil {
		return nil, err
	}
	if err := l.addSensors(root); err != nil {
		return nil, err
	}
	loop, err := l.compile(ctx, "rsmi", "-I"+filepath.Join(l.rocm, "include"), "-L"+lib, "-lrocm_smi64", "-Wl,-rpath,"+lib)
	if err != nil {
		return nil, err
	}
	src, stop, err := runAMDGPU(ctx, root)
	if err != nil {
		return nil, err
	}
	defer stop()
	pairs := slices.DeleteFunc(changingPairs(ctx, src, rsmiFields), func(p source.Pair) bool { return p.Device.IsPartition() })
	var samples []source.Sample
	pass := func() { samples, _ = src.Read(ctx, pairs, samples[:0]) } // its faults are values
	ours, peer, err := compareWithLoop(pass, func() *exec.Cmd {
		// The library leaves its locks in /dev/shm.
		const inside = `mount --bind "$1/sys" /sys && mount -t tmpfs none /dev/shm && exec "$2" 20`
		return exec.CommandContext(ctx, "unshare", "-rm", "sh", "-c", inside, "sh", root, loop)
	})
	values := len(slices.DeleteFunc(samples, func(s source.Sample) bool { return !s.Value.Present() }))
	return []row{timesLess(fmt.Sprintf("8 MI308X, %d values: CPU a pass", values), ours, peer, 10)}, err
}

func (l *harness) addSensors(root string) error {
	table, err := os.ReadFile(filepath.Join(l.captures, "gpu_metrics/constructed/v1.8.bin"))
	if err != nil {
		return missing(err.Error())
	}
	drivers, _ := filepath.Glob(filepath.Join(root, "sys/bus/pci/devices/*/driver"))
	for _, driver := range drivers {
		dir := filepath.Dir(driver)
		if err := os.MkdirAll(filepath.Join(dir, "hwmon/hwmon0"), 0o755); err != nil {
			return err
		}
		for name, text := range inventedSensors {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text+"\n"), 0o644); err != nil {
				return err
			}
		}
		if err := os.WriteFile(filepath.Join(dir, "gpu_metrics"), table, 0o644); err != nil {
			return err
		}
	}
	return nil
}
