package pci

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
)

// place puts a device at the end of a path of addresses. A bridge may have "=VENDOR:DEVICE" after its address.
func place(t *testing.T, tree Tree, path string) Position {
	t.Helper()
	dir := "devices/pci0000:00"
	var address device.Address
	for step := range strings.FieldsSeq(path) {
		name, ids, _ := strings.Cut(step, "=")
		vendor, id, _ := strings.Cut(ids, ":")
		address, _ = device.ParseAddress(name)
		dir = filepath.Join(dir, address.String())
		full := filepath.Join(tree.HostRoot, "sys", dir)
		for _, err := range []error{
			os.MkdirAll(full, 0o755), os.MkdirAll(filepath.Join(tree.HostRoot, DevicesDir), 0o755),
			os.WriteFile(filepath.Join(full, "vendor"), []byte(vendor), 0o644), os.WriteFile(filepath.Join(full, "device"), []byte(id), 0o644),
			os.RemoveAll(tree.function(address).dir), os.Symlink("../../../"+dir, tree.function(address).dir),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	p, _ := tree.Locate(address)
	return p
}

func TestAffinityFollowsNCCLsClasses(t *testing.T) {
	for _, c := range []struct {
		name, gpu, nic string
		want           Affinity
	}{
		{"one switch", "0:1.0 1:0.0 2:0.0 3:0.0", "0:1.0 1:0.0 2:1.0 4:0.0", PIX},
		{"a GPU with a switch of its own", "0:1.0 1:0.0 2:0.0 3:0.0 4:0.0 5:0.0", "0:1.0 1:0.0 2:1.0 6:0.0", PXB},
		{"one chip in two tiers", "0:1.0 1:0.0=1000:c030 2:0.0 3:0.0=1000:c030 4:0.0 5:0.0", "0:1.0 1:0.0=1000:c030 2:1.0 6:0.0=1000:c030 7:0.0 8:0.0", PIX},
		{"two root ports", "0:1.0 1:0.0", "0:2.0 2:0.0", PHB},
		{"a flat tree", "0:1.0", "0:2.0", Unknown},
		{"QEMU's root ports", "0:1.0=1b36:000c 1:0.0", "0:2.0=1b36:000c 2:0.0", Unknown},
	} {
		tree := Tree{HostRoot: t.TempDir()}
		if got := place(t, tree, c.gpu).AffinityTo(place(t, tree, c.nic)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func FuzzACS(f *testing.F) {
	f.Add([]byte{0x0d, 0, 0, 0, 0, 0, 4, 0})
	f.Add([]byte{1, 0, 0, 0x10, 0, 0, 0, 0}) // a list that leads to itself
	f.Fuzz(func(t *testing.T, extended []byte) {
		if redirects, known := acsRedirects(append(make([]byte, 0x100), extended...)); redirects && !known || known && len(extended) < 8 {
			t.Errorf("got %t, %t", redirects, known)
		}
	})
}
