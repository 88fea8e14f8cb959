package e2e

import (
	"fmt"
	"testing"

	"github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

// rdcHost returns a host of MI300X GPUs in a partition mode. GPU n draws 100 + n watts.
func rdcHost(t *testing.T, count int, mode string) (*amdgputest.Host, []*amdgputest.GPU) {
	host := amdgputest.NewHost(t)
	var gpus []*amdgputest.GPU
	for n := range count {
		const dies, busy, megahertz = 8, 50, 2100
		// Each of two partitions has room for the load of all dies, and fills half of it.
		members := amdgputest.Members{}
		for i := range 2 * dies {
			load := uint64(busy)
			if i%dies >= dies/2 {
				load = amdgputest.Unset
			}
			members[gpumetrics.GfxBusy] = append(members[gpumetrics.GfxBusy], load)
		}
		for range dies {
			members[gpumetrics.GfxClock] = append(members[gpumetrics.GfxClock], megahertz)
		}
		files := amdgputest.Files{
			"unique_id": fmt.Sprintf("%016x\n", 0xa0+n), amdgputest.Hwmon + "power1_input": fmt.Sprintln((100 + n) * 1_000_000),
		}
		if mode != "SPX" {
			files["gpu_metrics"] = amdgputest.Table(1, 7, members)
		}
		gpu := host.AddGPU(fmt.Sprintf("0000:%02x:00.0", 0x10+n), amdgputest.MI300X(), files)
		gpu.Repartition(mode)
		gpus = append(gpus, gpu)
	}
	return host, gpus
}

// rdcClient is one connection, as one run of rdci is.
type rdcClient struct {
	rdc.RdcAPIClient
	t *testing.T
}

func (d *daemon) rdc() rdcClient { return rdcClient{rdc.NewRdcAPIClient(d.dial()), d.t} }

type rdcReply interface{ GetStatus() uint32 }

// wantStatus returns a check of a call's results.
func wantStatus(t *testing.T, want uint32) func(rdcReply, error) {
	return func(reply rdcReply, err error) {
		t.Helper()
		if err != nil || reply.GetStatus() != want {
			t.Fatalf("got %T{%v} and error %v, want status %d", reply, reply, err, want)
		}
	}
}

func (c rdcClient) group(name string, indexes ...uint32) uint32 {
	c.t.Helper()
	reply, err := c.CreateGpuGroup(c.t.Context(), &rdc.CreateGpuGroupRequest{Type: rdc.CreateGpuGroupRequest_RDC_GROUP_EMPTY, GroupName: name})
	wantStatus(c.t, 0)(reply, err)
	for _, index := range indexes {
		wantStatus(c.t, 0)(c.AddToGpuGroup(c.t.Context(), &rdc.AddToGpuGroupRequest{GroupId: reply.GetGroupId(), GpuIndex: index}))
	}
	return reply.GetGroupId()
}

func (c rdcClient) fieldGroup(name string, fields ...uint32) uint32 {
	c.t.Helper()
	reply, err := c.CreateFieldGroup(c.t.Context(), &rdc.CreateFieldGroupRequest{FieldGroupName: name, FieldIds: fields})
	wantStatus(c.t, 0)(reply, err)
	return reply.GetFieldGroupId()
}

func watchRequest(group, fieldGroup uint32) *rdc.WatchFieldsRequest {
	return &rdc.WatchFieldsRequest{GroupId: group, FieldGroupId: fieldGroup, UpdateFreq: 200_000, MaxKeepAge: 60, MaxKeepSamples: 10}
}

func (c rdcClient) watch(group, fieldGroup uint32) {
	c.t.Helper()
	wantStatus(c.t, 0)(c.WatchFields(c.t.Context(), watchRequest(group, fieldGroup)))
}

func (c rdcClient) groups() []uint32 {
	c.t.Helper()
	reply, err := c.GetGroupAllIds(c.t.Context(), &rdc.Empty{})
	wantStatus(c.t, 0)(reply, err)
	return reply.GetGroupIds()
}

func (c rdcClient) members(group uint32) []uint32 {
	c.t.Helper()
	reply, err := c.GetGpuGroupInfo(c.t.Context(), &rdc.GetGpuGroupInfoRequest{GroupId: group})
	wantStatus(c.t, 0)(reply, err)
	return reply.GetEntityIds()
}

// reads returns a check that the latest value of an integer field is want.
func (c rdcClient) reads(index, field uint32, want uint64) func() error {
	return func() error {
		reply, err := c.GetLatestFieldValue(c.t.Context(), &rdc.GetLatestFieldValueRequest{GpuIndex: index, FieldId: field})
		if err == nil && (reply.GetStatus() != 0 || reply.GetLInt() != want) {
			err = fmt.Errorf("field %d of GPU %d is {%v}, want %d", field, index, reply, want)
		}
		return err
	}
}
