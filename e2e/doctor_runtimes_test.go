package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
)

func TestDoctorFailsANodeWhereHIPLacksAGPUAndAllocatesOnlyIfActive(t *testing.T) {
	t.Parallel()
	host := amdgputest.NewHost(t)
	var addresses []string
	for i := range 8 {
		addresses = append(addresses, fmt.Sprintf("0000:%dc:00.0", i))
		host.AddGPU(addresses[i], amdgputest.MI300X()).Repartition("SPX")
	}
	root := runtimesSeeing(t, addresses...)
	if d := diagnose(t, 0, host.Root, "--rocm-path", root.Path); strings.Contains(d.JSON(), "allocation_") {
		t.Errorf("memory was allocated unasked:\n%s", d.Text())
	}

	root.SetGPUs("hip", agents(addresses[:7]...)...)
	d := diagnose(t, 1, host.Root, "--rocm-path", root.Path, "--active")
	d.finds("gpu_count_mismatch", "the kernel has 8 GPUs, HIP sees 7")
	d.finds("allocation_passed", "0000:6c:00.0")
	for _, want := range []string{"7 × AMD Instinct MI300X", "seen by amdgpu, hsa\n", "and 6 more like it"} {
		if !strings.Contains(d.Text(), want) {
			t.Errorf("no %q", want)
		}
	}
	t.Log("\n" + d.Text())
}
