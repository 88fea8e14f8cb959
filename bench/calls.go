package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rdcd/rdcd/api/proto/rdc"
	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

const callGPUs, callFields = 8, 20

func measureCalls(ctx context.Context, l *harness) ([]row, error) {
	d, _, err := l.eightGPUs(ctx)
	if err != nil {
		return nil, err
	}
	defer d.stop()
	conn, err := dialSocket(d.socket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	own := rdcdv1.NewTelemetryServiceClient(conn)
	amd := rdc.NewRdcAPIClient(conn)
	ids, err := watchRDC(ctx, own, amd)
	if err != nil {
		return nil, err
	}
	request := &rdcdv1.WatchRequest{Lease: durationpb.New(time.Hour)}
	for _, id := range ids {
		request.Fields = append(request.Fields, fmt.Sprint(id))
	}
	watch, err := own.Watch(ctx, request)
	if err != nil {
		return nil, err
	}
	if err := sleep(ctx, settleTime); err != nil {
		return nil, err
	}
	var one, many []time.Duration
	for end := time.Now().Add(l.span / 3); time.Now().Before(end); {
		start := time.Now()
		reply, err := own.GetValues(ctx, &rdcdv1.GetValuesRequest{WatchId: watch.GetWatchId()})
		between := time.Now()
		if err != nil {
			return nil, err
		}
		if n := len(reply.GetReadings()); n != callGPUs*callFields {
			return nil, fmt.Errorf("one call gave %d readings", n)
		}
		if err := readRDC(ctx, amd, ids); err != nil {
			return nil, err
		}
		one = append(one, between.Sub(start))
		many = append(many, time.Since(between))
	}
	return []row{timesLess("160 values in one call, median", median(one), median(many), 50)}, nil
}

// watchRDC has the RDC service watch fields that have values, and returns them.
func watchRDC(ctx context.Context, own rdcdv1.TelemetryServiceClient, amd rdc.RdcAPIClient) (ids []uint32, err error) {
	all, err := own.GetValues(ctx, &rdcdv1.GetValuesRequest{Devices: []string{"0"}, Fields: []string{"all"}})
	if err != nil {
		return nil, err
	}
	for _, r := range all.GetReadings() {
		if _, isNumber := r.GetValue().(*rdcdv1.Reading_IntValue); isNumber && !slices.Contains(ids, r.GetFieldId()) {
			ids = append(ids, r.GetFieldId())
		}
	}
	if len(ids) < callFields {
		return nil, fmt.Errorf("only %d fields have values", len(ids))
	}
	ids = ids[:callFields]
	gpus, err := amd.CreateGpuGroup(ctx, &rdc.CreateGpuGroupRequest{GroupName: "bench"})
	if err != nil {
		return nil, err
	}
	fields, err := amd.CreateFieldGroup(ctx, &rdc.CreateFieldGroupRequest{FieldGroupName: "bench", FieldIds: ids})
	if err != nil {
		return nil, err
	}
	// A refusal shows in readRDC.
	_, err = amd.WatchFields(ctx, &rdc.WatchFieldsRequest{
		GroupId: gpus.GetGroupId(), FieldGroupId: fields.GetFieldGroupId(), UpdateFreq: 1e6, MaxKeepAge: 3600, MaxKeepSamples: 10,
	})
	return ids, err
}

func readRDC(ctx context.Context, amd rdc.RdcAPIClient, ids []uint32) error {
	for gpu := range uint32(callGPUs) {
		for _, id := range ids {
			reply, err := amd.GetLatestFieldValue(ctx, &rdc.GetLatestFieldValueRequest{GpuIndex: gpu, FieldId: id})
			if err != nil {
				return err
			}
			if reply.GetStatus() != 0 {
				return fmt.Errorf("the RDC call for field %d answered status %d", id, reply.GetStatus())
			}
		}
	}
	return nil
}
