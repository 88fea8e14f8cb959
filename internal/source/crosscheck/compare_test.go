package crosscheck

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

func gpus(n int) (devices []device.Device) {
	for i := range uint32(n) {
		devices = append(devices, device.Device{
			Key: device.GPU(device.Address{Bus: uint8(i + 1)}), KFDNode: device.Some(i + 1), RenderMinor: device.Some(128 + i),
		})
	}
	return devices
}

func ready(name string, devices []device.Device) source.Description {
	return source.Description{Name: name, State: source.Ready, Devices: devices}
}

func hostWith(t *testing.T, nodes ...string) string {
	t.Helper()
	root := t.TempDir()
	for _, node := range nodes {
		path := filepath.Join(root, "dev", node)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestEachDisagreementHasOneFindingWithItsCause(t *testing.T) {
	outsideKFD, silent := gpus(2), gpus(2)
	outsideKFD[1].KFDNode = device.Optional{}
	silent[1].Problem = "its files do not answer"
	parts := []device.Device{gpus(1)[0], gpus(1)[0], gpus(1)[0]}
	parts[1].Partition = 0
	parts[2].Partition = 1
	type all = []source.Description
	for name, c := range map[string]struct {
		nodes      []string
		seen       all
		code, text string
	}{
		"agreement":        {seen: all{ready("amdgpu", gpus(8)), ready("hip", gpus(8)), ready("hsa", gpus(8))}},
		"no answer yet":    {seen: all{ready("amdgpu", gpus(8)), {Name: "hip"}}},
		"kernel disabled":  {seen: all{{Name: "amdgpu", State: source.Disabled}, ready("hip", gpus(1))}},
		"no GPU, no kfd":   {nodes: []string{"null"}, seen: all{{Name: "amdgpu", State: source.NotInstalled}, ready("hip", nil)}},
		"hidden KFD nodes": {seen: all{ready("amdgpu", gpus(1)), ready("hsa", parts[1:])}},

		"one short":       {nil, all{ready("amdgpu", gpus(8)), ready("hip", gpus(7))}, GPUMismatch, "the kernel has 8 GPUs, HIP sees 7; HIP lacks 0000:08:00.0; likely cause: the runtime"},
		"many short":      {nil, all{ready("amdgpu", gpus(10)), ready("hsa", nil)}, GPUMismatch, "0000:08:00.0 and 2 more"},
		"HSA sees it":     {nil, all{ready("amdgpu", gpus(2)), ready("hip", gpus(1)), ready("hsa", gpus(2))}, GPUMismatch, "does not support its architecture"},
		"no render node":  {[]string{"kfd", "dri/renderD128"}, all{ready("amdgpu", gpus(2)), ready("hip", gpus(1))}, GPUMismatch, "a render node is missing"},
		"not in KFD":      {nil, all{ready("amdgpu", outsideKFD), ready("hip", gpus(1))}, GPUMismatch, "KFD shows no node"},
		"silent":          {nil, all{ready("amdgpu", silent), ready("hip", gpus(1))}, GPUMismatch, "does not answer"},
		"no sysfs":        {nil, all{{Name: "amdgpu", State: source.NotInstalled}, ready("hip", gpus(1))}, GPUMismatch, "the kernel has 0 GPUs, HIP sees 1; the kernel lacks 0000:01:00.0"},
		"partition short": {nil, all{ready("amdgpu", parts), ready("hip", parts[1:2])}, PartitionMismatch, "2 partitions of 0000:01:00.0, HIP sees 1"},
		"no kfd":          {[]string{"null"}, all{ready("amdgpu", gpus(8)), ready("hip", nil), ready("hsa", nil)}, KFDMissing, "there is no /dev/kfd"},
	} {
		got := Compare(hostWith(t, c.nodes...), c.seen)
		if c.code == "" && len(got) == 0 {
			continue
		}
		if len(got) != 1 || got[0].Code != c.code || !strings.Contains(got[0].Text, c.text) || got[0].Fix == "" {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
