package e2e

import (
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
)

func TestTheDaemonFollowsAGPUFromItsArrivalThroughRepartitionToItsLoss(t *testing.T) {
	const pci = "0000:0c:00.0"
	host := amdgputest.NewHost(t)
	d := start(t, "--host-root", host.Root, "--interval", "50ms")

	g := host.AddGPU(pci, amdgputest.MI300X())
	d.awaitMetric(140, "rdcd_gpu_power_watts", "pci", pci)
	g.Write(amdgputest.Hwmon+"power1_input", "700000000\n")
	d.awaitMetric(700, "rdcd_gpu_power_watts", "pci", pci)

	g.Repartition("QPX")
	d.awaitMetric(4, "rdcd_gpu_partitions", "pci", pci)
	d.awaitMetric(amdgputest.MI300XMemory/4, "rdcd_gpu_memory_size_bytes", "pci", pci, "partition", "3")

	g.Remove()
	d.awaitMetric(0, "rdcd_gpu_up", "pci", pci, "partition", "")
	if v := d.integers("300")[pci]; len(v) != 0 {
		t.Errorf("a lost GPU has %v", v)
	}
}

func TestBlockedFilesDelayNeitherOtherFieldsNorShutdown(t *testing.T) {
	host := amdgputest.NewHost(t)
	var gpus []*amdgputest.GPU
	for bus := range 16 {
		g := host.AddGPU(fmt.Sprintf("0000:%02x:00.0", bus+1), amdgputest.MI300X())
		g.Block("pcie_bw")
		gpus = append(gpus, g)
	}
	gpus[0].Block("gpu_metrics")
	d := launch(t, nil, "--host-root", host.Root, "--interval", "50ms", "--fields", "default,400,401")

	for _, watts := range []int{200, 300} {
		for _, g := range gpus[1:] {
			g.Write(amdgputest.Hwmon+"power1_input", fmt.Sprint(watts*1e6))
		}
		d.eventually(func() (err error) {
			scrape := d.scrape()
			for _, g := range gpus[1:] {
				err = errors.Join(err, scrape.Check(float64(watts), "rdcd_gpu_power_watts", "pci", g.Address.String()))
			}
			return err
		})
	}
	if code := d.stop(syscall.SIGTERM); code != 0 {
		t.Errorf("exit status %d", code)
	}
}
