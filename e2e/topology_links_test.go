package e2e

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
	"github.com/rdcd/rdcd/internal/source/nvml/nvmltest"
	"github.com/rdcd/rdcd/internal/testenv"
)

// fabricHost has MI300X in one fabric. Port 0 of each is unused, and port 3 of GPU 5 is down.
func fabricHost(t *testing.T, count int) (host *amdgputest.Host, gpus []*amdgputest.GPU) {
	t.Helper()
	host = amdgputest.NewHost(t)
	for i := range count {
		ports := []uint64{amdgputest.Unset, 1, 1, 1, 1, 1, 1, 1}
		if i == 5 {
			ports[3] = 0
		}
		gpu := host.AddGPU(fmt.Sprintf("0000:%02x:00.0", 0x10+i), amdgputest.MI300X(), amdgputest.PowerCaps(), amdgputest.Files{
			"unique_id": fmt.Sprintf("%016x\n", 0xabc0+i), "gpu_metrics": amdgputest.Table(1, 7, amdgputest.Members{gpumetrics.XGMIStatus: ports}),
		})
		gpu.Repartition("SPX")
		gpus = append(gpus, gpu)
	}
	host.JoinByXGMI(gpus...)
	return host, gpus
}

func rdcTopology(d *daemon, index uint32) *rdc.GetTopologyResponse {
	d.t.Helper()
	reply, err := rdc.NewRdcAPIClient(d.dial()).GetTopology(d.t.Context(), &rdc.GetTopologyRequest{GpuIndex: index})
	if err != nil {
		d.t.Fatal(err)
	}
	return reply
}

func rdcLinkStatus(d *daemon) *rdc.GetLinkStatusResponse {
	d.t.Helper()
	reply, err := rdc.NewRdcAPIClient(d.dial()).GetLinkStatus(d.t.Context(), &rdc.Empty{})
	if err != nil {
		d.t.Fatal(err)
	}
	return reply
}

// wantRDCLinks checks a GPU's entries: XGMI to the peers named, and nothing known of the rest.
func wantRDCLinks(d *daemon, index, count uint32, linked func(peer uint32) bool) {
	d.t.Helper()
	want := &rdc.Topology{NumOfGpus: count}
	for peer := range count {
		const none = math.MaxUint64
		link := &rdc.TopologyLinkInfo{GpuIndex: peer, Weight: none, Hops: none, MinBandwidth: none, MaxBandwidth: none}
		if peer != index && linked(peer) {
			link = &rdc.TopologyLinkInfo{GpuIndex: peer, Weight: 15, Hops: 1, MinBandwidth: 50000, MaxBandwidth: 50000, LinkType: 2, P2PAccessible: true}
		}
		want.LinkInfos = append(want.LinkInfos, link)
	}
	if got := rdcTopology(d, index); !proto.Equal(got, &rdc.GetTopologyResponse{Toppology: want}) {
		d.t.Errorf("GPU %d: got %v, want %v", index, got, want)
	}
}

func TestRDCClientsGetTheTopologyAndEachPortsState(t *testing.T) {
	t.Parallel()
	host, _ := fabricHost(t, 8)
	d := start(t, "--host-root", host.Root)
	wantRDCLinks(d, 0, 8, func(uint32) bool { return true })
	if got := rdcTopology(d, 8); got.GetStatus() != 6 {
		t.Errorf("GPU 8: got %v", got)
	}
	want := &rdc.LinkStatus{NumOfGpus: 8}
	for i := range uint32(8) {
		want.Gpus = append(want.Gpus, &rdc.GpuLinkStatus{GpuIndex: i, NumOfLinks: 8, LinkTypes: 2, LinkStates: []rdc.GpuLinkStatus_LinkState{2, 1, 1, 1, 1, 1, 1, 1}})
	}
	want.Gpus[5].LinkStates[3] = 0
	d.eventually(func() error {
		if got := rdcLinkStatus(d); !proto.Equal(got.GetLinkstatus(), want) {
			return fmt.Errorf("got %v", got)
		}
		return nil
	})
	if table := d.cli("topology"); !strings.Contains(table, "6 up, port 3 down") || strings.Count(table, "xgmi/15") != 56 {
		t.Errorf("got\n%s", table)
	}
}

func TestAnUnreadableGPUKeepsItsIndexAndTheOthersTheirLinks(t *testing.T) {
	t.Parallel()
	host, gpus := fabricHost(t, 4)
	host.Write("sys/class/kfd/kfd/topology/nodes/2/properties", "")
	gpus[1].Write("power/runtime_status", "suspended\n")
	d := start(t, "--host-root", host.Root)
	wantRDCLinks(d, 2, 4, func(peer uint32) bool { return peer != 1 })
	wantRDCLinks(d, 1, 4, func(uint32) bool { return false })
	gpus[0].Remove()
	d.eventually(func() error {
		var counts []uint32
		for _, gpu := range rdcLinkStatus(d).GetLinkstatus().GetGpus() {
			counts = append(counts, gpu.GetNumOfLinks())
		}
		if fmt.Sprint(counts) != "[0 0 8 8]" {
			return fmt.Errorf("the GPUs have %v ports", counts)
		}
		return nil
	})
	wantRDCLinks(d, 3, 4, func(peer uint32) bool { return peer == 2 })
}

func TestANodeWithoutATopologySaysSo(t *testing.T) {
	t.Parallel()
	d := start(t)
	wantRefusal(t, run(t, "topology", "--server", d.socket), "not supported")
	if got := rdcLinkStatus(d); got.GetStatus() != 1 {
		t.Errorf("got %v", got)
	}
}

type gpuPlace struct {
	NUMANode int    `json:"numa_node"`
	HiveID   string `json:"hive_id"`
	Links    []struct {
		Type         string
		Weight, Hops int
		Bandwidth    *uint64 `json:"max_bytes_per_second"`
		PeerAccess   bool    `json:"peer_access"`
	}
}

// linkKinds counts the links of a daemon's GPUs by all that is said of them.
func linkKinds(d *daemon) (places []gpuPlace, kinds string) {
	d.t.Helper()
	places = decodeOutput[[]gpuPlace](d.t, d.cli("topology", "-o", "json"))
	counts := map[string]int{}
	for _, place := range places {
		for _, l := range place.Links {
			kind := fmt.Sprintf("%s/%d/%d/%t", l.Type, l.Weight, l.Hops, l.PeerAccess)
			if l.Bandwidth != nil {
				kind += fmt.Sprint("/", *l.Bandwidth/1e9)
			}
			counts[kind]++
		}
	}
	return places, fmt.Sprint(counts)
}

func TestTheDemoIsFullyConnected(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	if places, kinds := linkKinds(d); kinds != "map[xgmi/15/1/true/64:56]" || places[7].NUMANode != 1 {
		t.Errorf("got %s in %+v", kinds, places)
	}
	if table := d.cli("topology", "1", "6"); !strings.Contains(table, "Simulated") || strings.Count(table, "xgmi/15") != 2 {
		t.Errorf("got\n%s", table)
	}
}

func TestCapturedPartitionsAreFoldedIntoTheirGPUs(t *testing.T) {
	t.Parallel()
	if places, kinds := linkKinds(start(t, "--host-root", testenv.Host(t, "mi308x-cpx"))); len(places) != 8 || kinds != "map[xgmi/41/1/true:56]" {
		t.Errorf("got %s for %d GPUs", kinds, len(places))
	}
}

func TestTwoCapturedHivesAreJoinedByPCIe(t *testing.T) {
	t.Parallel()
	root := testenv.Host(t, "mi210-8x")
	d := start(t, "--host-root", root)
	places, kinds := linkKinds(d)
	if kinds != "map[pcie/72/3/true:32 xgmi/15/1/true/50:24]" || places[0].HiveID == places[4].HiveID || places[3].NUMANode != 0 || places[4].NUMANode != 1 {
		t.Errorf("got %s in %+v", kinds, places)
	}
	// A kernel that allows no peer access lists no such paths.
	dirs, _ := filepath.Glob(filepath.Join(root, "sys/class/kfd/kfd/topology/nodes/*/p2p_links"))
	for _, dir := range dirs {
		if err := os.RemoveAll(dir); err != nil {
			t.Fatal(err)
		}
	}
	if _, kinds := linkKinds(d); kinds != "map[pcie/72/3/false:32 xgmi/15/1/true/50:24]" {
		t.Errorf("without p2p_links: got %s", kinds)
	}
}

func TestAnNVIDIAGPUHasNeitherATopologyNorAPowerCap(t *testing.T) {
	t.Parallel()
	d := startOnNVML(t, nvmltest.Build(t), "--allow-control")
	if got := rdcTopology(d, 0); got.GetStatus() != 1 {
		t.Errorf("got %v", got)
	}
	c := newCapClient(d, 0)
	c.want(1, c.set(300))
	c.want(1, c.clear())
	d.eventually(func() error {
		got := rdcLinkStatus(d).GetLinkstatus().GetGpus()
		if len(got) != 2 || got[1].GetLinkTypes() != 0 || len(got[1].GetLinkStates()) < 10 || got[1].GetLinkStates()[8] != 1 || got[1].GetLinkStates()[9] != 0 {
			return fmt.Errorf("got %v, want NVLink 8 up and 9 down", got)
		}
		return nil
	})
}
