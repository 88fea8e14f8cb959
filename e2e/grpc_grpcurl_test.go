package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/testenv"
)

func TestGrpcurlListsGetsAndStreams(t *testing.T) {
	grpcurl, d := testenv.Program(t, "grpcurl"), start(t, "--demo")
	const service = "rdcd.v1.TelemetryService"
	if out := testenv.Run(t, grpcurl, "-plaintext", d.grpc, "list"); !strings.Contains(out, service) {
		t.Errorf("list gives %s", out)
	}
	d.eventually(func() error {
		out := testenv.Run(t, grpcurl, "-plaintext", d.grpc, "grpc.health.v1.Health/Check")
		if decodeOutput[struct{ Status string }](t, out).Status != "SERVING" {
			return errors.New(out)
		}
		return nil
	})

	type reply struct {
		Simulated bool
		Readings  []struct {
			Device                 struct{ GPU *int }
			IntValue, Source, Unit string
			Time                   time.Time
		}
	}
	const request = `{"devices":["0"],"fields":["power_usage"]`
	got := decodeOutput[reply](t, testenv.Run(t, grpcurl, "-plaintext", "-d", request+"}", d.grpc, service+"/GetValues"))
	if r := got.Readings; !got.Simulated || len(r) != 1 || r[0].Device.GPU == nil || r[0].IntValue == "" || r[0].Source == "" || r[0].Unit != "µW" {
		t.Errorf("got %+v", got)
	}

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	stream := exec.CommandContext(ctx, grpcurl, "-plaintext", "-d", request+`,"interval":"0.02s"}`, d.grpc, service+"/StreamValues")
	defer func() { cancel(); _ = stream.Wait() }()
	out, err := stream.StdoutPipe()
	if err != nil || stream.Start() != nil {
		t.Fatalf("grpcurl did not start: %v", err)
	}
	var last time.Time
	for decoder, seen := json.NewDecoder(out), 0; seen < 5; {
		var message reply
		if err := decoder.Decode(&message); err != nil {
			t.Fatal(err)
		}
		for _, r := range message.Readings {
			if r.IntValue == "" || r.Time.Before(last) {
				t.Errorf("got %+v after a sample of %v", r, last)
			}
			last, seen = r.Time, seen+1
		}
	}

	denied, err := exec.CommandContext(ctx, grpcurl, "-plaintext", d.grpc, service+"/Pause").CombinedOutput()
	if err == nil || !strings.Contains(string(denied), "PermissionDenied") {
		t.Errorf("Pause on loopback TCP gives %v: %s", err, denied)
	}
}
