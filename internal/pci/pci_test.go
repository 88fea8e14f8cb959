package pci_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rdcd/rdcd/internal/pci"
)

func TestOnlyPhysicalGPUsAreListedEachWithItsDriver(t *testing.T) {
	root := t.TempDir()
	for _, d := range []struct{ address, vendor, id, class, driver, physfn string }{
		{"0000:0c:00.0", "0x1002", "0x74a1", "0x120000", "amdgpu", ""},
		{"0000:0c:02.0", "0x1002", "0x74b5", "0x120000", "", "0000:0c:00.0"},
		{"10000:01:00.0", "0x10de", "0x2330", "0x030200", "vfio-pci", ""},
		{"2000:01:00.0", "0x1002", "0x740f", "0x038000", "", ""},
		{"0000:03:00.1", "0x1002", "0xab30", "0x040300", "snd_hda_intel", ""},
		{"0000:04:00.0", "0x1002", "0x515e", "0x030000", "", ""},
		{"0000:05:00.0", "0x1a03", "0x2000", "0x030000", "ast", ""},
		{"0000:06:00.0", "0x10de", "0x22a3", "0x068000", "", ""},
		{"0000:07:00.0", "", "", "", "", ""},
	} {
		folder := filepath.Join(root, "sys/bus/pci/devices", d.address)
		err := os.MkdirAll(folder, 0o755)
		for name, text := range map[string]string{"vendor": d.vendor, "device": d.id, "class": d.class} {
			err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), []byte(text+"\n"), 0o644))
		}
		for name, target := range map[string]string{"driver": d.driver, "physfn": d.physfn} {
			if target != "" {
				err = errors.Join(err, os.Symlink("../"+target, filepath.Join(folder, name)))
			}
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	const want = "[{0000:0c:00.0 amd amdgpu} {2000:01:00.0 amd } {10000:01:00.0 nvidia vfio-pci}]"
	if got := fmt.Sprint(pci.GPUs(root)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got := pci.GPUs(t.TempDir()); got != nil {
		t.Errorf("a host with no bus has %v", got)
	}
}
