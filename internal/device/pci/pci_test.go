package pci_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device/pci"
)

type function struct{ address, vendor, id, class, driver, physfn string }

var bus = []function{
	{"0000:0c:00.0", "0x1002", "0x74a1", "0x120000", "amdgpu", ""},
	{"0000:0c:02.0", "0x1002", "0x74b5", "0x120000", "", "0000:0c:00.0"},
	{"10000:01:00.0", "0x10de", "0x2330", "0x030200", "vfio-pci", ""},
	{"2000:01:00.0", "0x1002", "0x740f", "0x038000", "", ""},
	{"0000:03:00.1", "0x1002", "0xab30", "0x040300", "snd_hda_intel", ""},
	{"0000:04:00.0", "0x1002", "0x515e", "0x030000", "", ""},
	{"0000:05:00.0", "0x1a03", "0x2000", "0x030000", "ast", ""},
	{"0000:06:00.0", "0x10de", "0x22a3", "0x068000", "", ""},
	{"0000:07:00.0", "", "", "", "", ""},
	{"0000:08:00.0", "", "", "", "amdgpu", ""},
	{"0000:09:00.0", "0x8086", "0x0bd5", "0x038000", "i915", ""},
	{"0000:0a:00.0", "0x8086", "0x7d1d", "0x120000", "intel_vpu", ""},
	{"0000:0b:00.0", "0x1022", "0x1502", "0x120000", "amdxdna", ""},
}

func host(t testing.TB, functions ...function) (root string) {
	t.Helper()
	root = t.TempDir()
	for _, d := range functions {
		dir := filepath.Join(root, pci.DevicesDir, d.address)
		err := os.MkdirAll(dir, 0o755)
		for name, text := range map[string]string{"vendor": d.vendor, "device": d.id, "class": d.class} {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text+"\n"), 0o644))
		}
		for name, target := range map[string]string{"driver": d.driver, "physfn": d.physfn} {
			if target != "" {
				err = errors.Join(err, os.Symlink("../"+target, filepath.Join(dir, name)))
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestOnlyPhysicalGPUsAreListedEachWithItsDriver(t *testing.T) {
	const want = "[{0000:0c:00.0 amd amdgpu} {2000:01:00.0 amd } {10000:01:00.0 nvidia vfio-pci}]"
	if got := fmt.Sprint(pci.GPUs(host(t, bus...))); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := pci.GPUs(t.TempDir()); got != nil {
		t.Errorf("a host with no bus has %v", got)
	}
}

func TestEachExtraAddsOnlyItsOwnKind(t *testing.T) {
	root := host(t, bus...)
	plain := pci.GPUs(root)
	for extra, want := range map[pci.Extras]string{
		pci.Intel:            "[{0000:09:00.0 intel i915}]",
		pci.VirtualFunctions: "[{0000:0c:02.0 amd }]",
		pci.ManagementChips:  "[{0000:04:00.0 amd }]",
		pci.BoundToAMDGPU:    "[{0000:08:00.0 amd amdgpu}]",
	} {
		all := pci.Scan(root, extra)
		added := slices.DeleteFunc(slices.Clone(all), func(g pci.GPU) bool { return slices.Contains(plain, g) })
		if fmt.Sprint(added) != want || len(all) != len(plain)+1 {
			t.Errorf("got %v, want %s added", all, want)
		}
	}
}

func TestABlockedFileCostsOnlyItsDevice(t *testing.T) {
	root := host(t, bus...)
	class := filepath.Join(root, pci.DevicesDir, "2000:01:00.0/class")
	if err := errors.Join(os.Remove(class), unix.Mkfifo(class, 0o644)); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if got := pci.GPUs(root); len(got) != 2 {
			t.Errorf("got %v", got)
		}
	}
	writer, err := os.OpenFile(class, os.O_RDWR, 0) // ends the blocked read
	if err != nil {
		t.Fatal(err)
	}
	writer.Close()
}

func BenchmarkGPUsAmongFiveHundredDevices(b *testing.B) {
	var devices []function
	for i := range 500 {
		d := function{fmt.Sprintf("0000:%02x:%02x.0", i/32, i%32), "0x8086", "0x0998", "0x060000", "", ""}
		if i < 8 {
			d.vendor, d.class, d.driver = "0x1002", "0x120000", "amdgpu"
		}
		devices = append(devices, d)
	}
	root := host(b, devices...)
	b.ReportAllocs()
	for b.Loop() {
		if gpus := pci.GPUs(root); len(gpus) != 8 {
			b.Fatal(gpus)
		}
	}
}
