package e2e

import (
	"fmt"
	"strings"
	"testing"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
)

func TestTwoClientsWatch128FieldsOn130GPUs(t *testing.T) {
	const gpus, fieldCount = 130, 128
	host := amdgputest.NewHost(t)
	for i := range gpus {
		host.AddGPU(fmt.Sprintf("0000:%02x:00.0", i+1), amdgputest.MI300X())
	}
	var fields []string
	for _, f := range field.All()[:fieldCount] {
		fields = append(fields, f.Name)
	}
	d := start(t, "--host-root", host.Root, "--fields", "300")
	client := rdcdv1.NewTelemetryServiceClient(d.dial())
	watch, err := client.Watch(t.Context(), &rdcdv1.WatchRequest{Fields: fields})
	if err != nil {
		t.Fatal(err)
	}

	lines := d.dmon(strings.Join(fields, ","))
	if len(lines) != gpus*fieldCount {
		t.Fatalf("dmon printed %d lines", len(lines))
	}
	for i, l := range lines {
		if l.GPU != i/fieldCount || l.Field != fields[i%fieldCount] || l.Reason == "no sample yet" {
			t.Fatalf("line %d is %+v", i, l)
		}
	}

	readings, pages := 0, 0
	for request := (&rdcdv1.GetValuesRequest{WatchId: watch.GetWatchId()}); pages == 0 || request.PageToken != ""; pages++ {
		page, err := client.GetValues(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		readings, request.PageToken = readings+len(page.GetReadings()), page.GetNextPageToken()
	}
	if readings != gpus*fieldCount || pages < 2 {
		t.Errorf("got %d readings in %d pages", readings, pages)
	}
}
