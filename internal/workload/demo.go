package workload

import (
	"fmt"

	"github.com/rdcd/rdcd/internal/device"
)

// Demo returns made-up workloads for the eight GPUs of the simulated node: a
// training pod on four, two servers that share one, a Slurm job on one, a
// notebook that holds one and does nothing with it, and one free.
func Demo(gpus []device.Key) []Use {
	const gibibyte = 1 << 30
	pod := func(name string) Workload { return Workload{Namespace: "simulated", Pod: name, Container: "main"} }
	use := func(gpu int, w Workload, program string, size uint64) Use {
		process := Process{PID: 40_000 + 100*gpu + int(size), Name: program, MemoryBytes: size * gibibyte, HasMemory: true}
		return Use{Device: gpus[gpu], Workload: w, Allocated: true, Processes: []Process{process}}
	}
	var uses []Use
	for gpu := range 4 {
		uses = append(uses, use(gpu, pod("train-0"), "python3", 159))
	}
	for replica := range 2 {
		uses = append(uses, use(4, pod(fmt.Sprint("serve-", replica)), "vllm", 58+uint64(replica)))
	}
	return append(uses,
		use(5, Workload{JobID: "4242", JobPartition: "simulated", User: "demo"}, "lmp", 117),
		Use{Device: gpus[6], Workload: pod("notebook"), Allocated: true})
}
