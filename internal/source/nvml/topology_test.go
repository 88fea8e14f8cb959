package nvml

import (
	"path/filepath"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
)

func TestNVLinksAreCountedThroughBridgesAndSwitches(t *testing.T) {
	testenv.Header(t, "nvml.h")
	dir := t.TempDir()
	testenv.CompileLibrary(t, filepath.Join(dir, soname), "testdata/nvlinks.c")
	s := Open(Config{Dirs: []string{dir}}, nil)
	s.Capabilities().Start(t.Context())
	topology, err := source.GetTopology.Do(t.Context(), s, source.None{})
	if err != nil || len(topology) != 5 {
		t.Fatalf("got %v, %v", topology, err)
	}
	want := map[[2]uint8]uint32{{1, 2}: 4, {2, 1}: 4, {3, 4}: 17, {4, 3}: 17}
	for from, place := range topology {
		for to := range topology {
			link := place.Links[device.Address{Bus: to.Bus}]
			count := want[[2]uint8{from.Bus, to.Bus}]
			if link.NVLinks != count || (link.Type == source.LinkNVLink) != (count > 0) || link.PeerAccess != (count == 4) {
				t.Errorf("from %s to %s: got %+v, want %d links", from, to, link, count)
			}
		}
	}
}
