package e2e

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/rdcd/rdcd/api/proto/rdc"
	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

func TestTheRDCServiceNeedsAnOperatorUnlessUnauthenticatedIsAskedFor(t *testing.T) {
	for args, want := range map[string]codes.Code{"--demo": codes.PermissionDenied, "--demo -u": codes.OK} {
		d := start(t, strings.Fields(args)...)
		conn := d.dialWith(d.grpc, insecure.NewCredentials())
		_, apiErr := rdc.NewRdcAPIClient(conn).GetAllDevices(t.Context(), &rdc.Empty{})
		_, adminErr := rdc.NewRdcAdminClient(conn).VerifyConnection(t.Context(), &rdc.VerifyConnectionRequest{})
		if status.Code(apiErr) != want || status.Code(adminErr) != want {
			t.Errorf("%s: got %v and %v, want %v", args, apiErr, adminErr, want)
		}
		if _, err := rdcdv1.NewTelemetryServiceClient(conn).Pause(t.Context(), &rdcdv1.PauseRequest{}); status.Code(err) != codes.PermissionDenied {
			t.Errorf("%s: a pause over TCP got %v", args, err)
		}
		d.rdc().group("over the socket", 0)
	}
}

func TestAMissingGroupIsNeverASuccessAndFillsNothing(t *testing.T) {
	c, ctx, notFound := start(t, "--demo").rdc(), t.Context(), wantStatus(t, 6)
	const missing = 4242
	for range 100 {
		notFound(c.SetHealth(ctx, &rdc.SetHealthRequest{GroupId: missing, Components: 1}))
		notFound(c.GetHealth(ctx, &rdc.GetHealthRequest{GroupId: missing}))
		notFound(c.CheckHealth(ctx, &rdc.CheckHealthRequest{GroupId: missing}))
		notFound(c.ClearHealth(ctx, &rdc.ClearHealthRequest{GroupId: missing}))
		notFound(c.SetPolicy(ctx, &rdc.SetPolicyRequest{GroupId: missing}))
		notFound(c.GetPolicy(ctx, &rdc.GetPolicyRequest{GroupId: missing}))
		notFound(c.DeletePolicy(ctx, &rdc.DeletePolicyRequest{GroupId: missing}))
		notFound(c.WatchFields(ctx, watchRequest(missing, 0)))
		run, err := c.DiagnosticRun(ctx, &rdc.DiagnosticRunRequest{GroupId: missing, Level: 1})
		if err != nil {
			t.Fatal(err)
		}
		notFound(run.Recv())
		notices, err := c.RegisterPolicy(ctx, &rdc.RegisterPolicyRequest{GroupId: missing})
		if err == nil {
			_, err = notices.Recv()
		}
		if status.Code(err) != codes.NotFound {
			t.Fatalf("RegisterPolicy got %v", err)
		}
	}
	if gpus, fields := c.group("first"), c.fieldGroup("first", 300); gpus != 1 || fields != 1 {
		t.Errorf("the first groups are %d and %d", gpus, fields)
	}
}

func TestRDCRepliesFitTheArraysOfClients(t *testing.T) {
	host, _ := rdcHost(t, 9, "CPX")
	c, ctx := start(t, "--host-root", host.Root).rdc(), t.Context()
	var partitions []uint32
	for i := range uint32(64) {
		partitions = append(partitions, 1<<27|i%8<<11|i/8)
	}
	full := c.group(strings.Repeat("é", 200), partitions...)
	wantStatus(t, 10)(c.AddToGpuGroup(ctx, &rdc.AddToGpuGroupRequest{GroupId: full, GpuIndex: 8}))
	info, err := c.GetGpuGroupInfo(ctx, &rdc.GetGpuGroupInfoRequest{GroupId: full})
	if err != nil || info.GetGroupName() != strings.Repeat("é", 127) || !slices.Equal(info.GetEntityIds(), partitions) {
		t.Errorf("got %v, %v", info, err)
	}
	for range 62 {
		c.group("more")
	}
	wantStatus(t, 10)(c.CreateGpuGroup(ctx, &rdc.CreateGpuGroupRequest{}))
	wantStatus(t, 10)(c.CreateFieldGroup(ctx, &rdc.CreateFieldGroupRequest{FieldIds: slices.Repeat([]uint32{300}, 129)}))
	wantStatus(t, 1)(c.CreateFieldGroup(ctx, &rdc.CreateFieldGroupRequest{FieldIds: []uint32{1_000_500}}))
	for _, index := range []uint32{9, 1 << 11, 1 << 29, math.MaxUint32} {
		wantStatus(t, 6)(c.AddToGpuGroup(ctx, &rdc.AddToGpuGroupRequest{GroupId: 2, GpuIndex: index}))
	}
	profile, err := c.GetInstanceProfile(ctx, &rdc.GetInstanceProfileRequest{EntityIndex: partitions[3], ResourceType: 2})
	if err != nil || profile.GetPartitionResource() != 1 || profile.GetNumPartitionsShareResource() != 2 {
		t.Errorf("the decoders of one of eight partitions: %v, %v", profile, err)
	}
}

func TestAPartitionRepeatsTheSensorsOfItsGPUWhateverTheSchedule(t *testing.T) {
	host, _ := rdcHost(t, 2, "DPX")
	d := start(t, "--host-root", host.Root)
	c := d.rdc()
	const partition = 1<<27 | 1<<11 | 1
	request := &rdc.WatchFieldsRequest{GroupId: c.group("g", partition), FieldGroupId: c.fieldGroup("f", 300, 201, 300), UpdateFreq: math.MaxUint64, MaxKeepAge: math.NaN()}
	wantStatus(t, 0)(c.WatchFields(t.Context(), request))
	d.eventually(c.reads(partition, 300, 101_000_000))
	d.eventually(c.reads(partition, 201, 43_000))
}

func TestKilledDmonRunsDoNotPileUpAcrossRestarts(t *testing.T) {
	host, _ := rdcHost(t, 2, "SPX")
	args := []string{"--host-root", host.Root, "--state-dir", t.TempDir()}
	for round := range 3 {
		d := start(t, args...)
		live := d.rdc()
		named, own := live.group(fmt.Sprint("train ", round), 0), live.group("rdci-dmon-group", 1)
		live.watch(own, live.fieldGroup("rdci-dmon-field-group", 300))
		for range 70 {
			conn := d.dial()
			killed := rdcClient{rdc.NewRdcAPIClient(conn), t}
			killed.watch(killed.group("rdci-dmon-group", 0), killed.fieldGroup("rdci-dmon-field-group", 201))
			conn.Close()
		}
		if got := live.groups(); len(got) > 40 || !slices.Contains(got, 1) || !slices.Contains(got, named) || !slices.Contains(got, own) {
			t.Fatalf("round %d: the groups are %v, want few, with 1, %d and %d", round, got, named, own)
		}
		d.eventually(live.reads(1, 300, 101_000_000))
		d.kill()
	}
}
