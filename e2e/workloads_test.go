package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/nvml/nvmltest"
	"github.com/rdcd/rdcd/internal/testenv"
	"github.com/rdcd/rdcd/internal/workload/kubelettest"
)

// awaitPods waits until these are the pods, each as "gpu/partition=name", and there are no others.
func (d *daemon) awaitPods(want ...string) {
	d.t.Helper()
	d.eventually(func() error {
		s := d.scrape()
		if got := s.Find("rdcd_gpu_workload_info", "namespace", "ml"); len(got) != len(want) {
			return fmt.Errorf("got %v, want %v", got, want)
		}
		for _, entry := range want {
			place, pod, _ := strings.Cut(entry, "=")
			gpu, partition, _ := strings.Cut(place, "/")
			if err := s.Check(1, "rdcd_gpu_workload_info", "gpu", gpu, "partition", partition, "pod", pod); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestPodsAreFollowedThroughChurnAndKubeletRestarts(t *testing.T) {
	t.Parallel()
	// In this capture amdgpu_xcp_0 is partition 1 of the first GPU.
	k := kubelettest.Start(t, kubelettest.Pod("a", "amd.com/cpx_nps4", "0000:0a:00.0"), kubelettest.Pod("b", "amd.com/cpx_nps4", "amdgpu_xcp_0"))
	d := start(t, "--host-root", testenv.Host(t, "mi308x-cpx"), "--kubelet-socket", k.Socket)
	d.awaitPods("0/0=a", "0/1=b")

	k.Stop()
	d.awaitMetric(1, "rdcd_source_state", "source", "kubelet", "state", "not_installed")
	d.awaitPods("0/0=a", "0/1=b")

	const hostile = "c\"} 1\n<b>"
	k.SetPods(kubelettest.Claimant(hostile, "gpu.amd.com", "gpu-7-cpx-nps4"))
	k.Restart()
	d.awaitPods("7=" + hostile)
	k.SetPods()
	d.awaitPods()
}

func TestAKubeletThatHangsOrRefusesCostsNoGPUValue(t *testing.T) {
	t.Parallel()
	host := amdgputest.NewHost(t)
	host.AddGPU("0000:0c:00.0", amdgputest.MI300X())
	k, asked := kubelettest.Start(t), make(chan struct{}, 64)
	k.BeforeList(func(ctx context.Context) error {
		asked <- struct{}{}
		<-ctx.Done()
		return nil
	})
	d := start(t, "--host-root", host.Root, "--kubelet-socket", k.Socket)
	<-asked
	if s := d.scrape(); len(s.Find("rdcd_gpu_power_watts")) != 1 || s.Check(1, "rdcd_source_state", "source", "kubelet", "state", "starting") != nil {
		t.Errorf("while the kubelet hangs: %v", s)
	}
	k.BeforeList(func(context.Context) error { return status.Error(codes.ResourceExhausted, "rejected by rate limit") })
	k.Restart()
	d.eventually(func() error {
		if text := d.cli("status"); !strings.Contains(text, "rejected by rate limit") {
			return fmt.Errorf("the status is:\n%s", text)
		}
		return nil
	})
	if len(d.scrape().Find("rdcd_gpu_power_watts")) != 1 {
		t.Error("power went with the kubelet")
	}
}

func TestTwoPodsOnATimeSlicedGPUShareOneEnergySeries(t *testing.T) {
	t.Parallel()
	k := kubelettest.Start(t, kubelettest.Pod("a", "nvidia.com/gpu.shared", "GPU-server::0"), kubelettest.Pod("b", "nvidia.com/gpu.shared", "GPU-server::1"))
	d := startOnNVML(t, nvmltest.Build(t), "--kubelet-socket", k.Socket, "--workload-labels", "--name-profiles", "rdcd,dcgm")
	d.awaitPods("1=a", "1=b")
	d.awaitMetric(5e6, "rdcd_gpu_energy_joules_total", "pod", "a,b")
	d.awaitMetric(5e6, "rdcd_gpu_energy_joules_total")
	d.awaitMetric(5e9, "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "device", "nvidia3")
	d.awaitMetric(1<<30, "rdcd_gpu_workload_memory_bytes", "gpu", "1")
}

func TestAProcessIsOnlyOnTheGPUThatItUses(t *testing.T) {
	t.Parallel()
	host := amdgputest.NewHost(t)
	for i := range uint32(3) {
		host.AddGPU(fmt.Sprintf("0000:0%d:00.0", i+1), amdgputest.MI300X()).SetNodes(amdgputest.Node{GPUID: 100 + i, GFXTarget: 90402, ComputeUnits: 304})
	}
	for name, content := range map[string]string{
		"10/vram_100": "200000000", "10/vram_101": "0", // and no file for the third GPU
		"11/vram_100": "0", "11/vram_101": "0", "11/vram_102": "0", // it only opened /dev/kfd
		"12/vram_101": "5",                             // it is not in our proc
		"13/vram_102": "0", "13/queues/0/gpuid": "102", // a queue, and no memory yet
	} {
		host.Write("sys/class/kfd/kfd/proc/"+name, content+"\n")
	}
	host.Write("proc/10/status", "Name:\ttrain\nUid:\t1000\t1000\t1000\t1000\n")
	host.Write("proc/10/cgroup", "0::/system.slice/slurmstepd.scope/job_123/step_0/user/task_0\n")
	d := start(t, "--host-root", host.Root)
	d.awaitMetric(2e8, "rdcd_gpu_workload_memory_bytes", "gpu", "0", "job_id", "123", "user", "1000")

	var uses []struct {
		GPU       int
		Processes []struct {
			PID  int
			Name string
		}
	}
	if err := json.Unmarshal([]byte(d.cli("ps", "--output", "json")), &uses); err != nil || fmt.Sprint(uses) != "[{0 [{10 train}]} {1 [{12 }]} {2 [{13 }]}]" {
		t.Errorf("got %v, %v", uses, err)
	}
	if err := os.RemoveAll(filepath.Join(host.Root, "sys/class/kfd/kfd/proc")); err != nil {
		t.Fatal(err)
	}
	d.eventually(func() error {
		if text := d.cli("ps"); !strings.Contains(text, "No workload") {
			return fmt.Errorf("after the processes ended:\n%s", text)
		}
		return nil
	})
}
