package rdc

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/topology"
)

// These diagnostic checks run nothing on a GPU, and so cannot disturb a job.

// checkResult is numbered as in AMD's RDC. A more severe one is greater.
type checkResult uint32

// A check that could not be made is skipped, never passed. No check gives 2, a warning.
const (
	checkPassed  checkResult = 0
	checkSkipped checkResult = 1
	checkFailed  checkResult = 3
)

// finding is the result of one check on one device.
type finding struct {
	Device device.Slot
	Result checkResult
	Text   string
}

// check returns a finding for each device.
type check func(*service, context.Context, []device.Slot) []finding

// readTimeout bounds the wait for a GPU that hangs.
const readTimeout = 5 * time.Second

// readFresh returns fresh values. Those that do not come in time are absent.
func (s *service) readFresh(ctx context.Context, keys []device.Key, fields []field.ID) map[source.Pair]source.Value {
	values := map[source.Pair]source.Value{}
	watch, err := s.Engine.Watch(telemetry.Spec{Devices: keys, Fields: fields, Interval: time.Second, Relaxed: true})
	if err != nil {
		return values
	}
	defer watch.Close()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	_ = watch.Refresh(ctx, 0)
	for _, r := range watch.Latest(nil) {
		values[source.Pair{Device: r.Device.Key, Field: r.Field.ID}] = r.Value
	}
	return values
}

func keysOf(devices []device.Slot, key func(device.Slot) device.Key) (keys []device.Key) {
	for _, d := range devices {
		if !slices.Contains(keys, key(d)) {
			keys = append(keys, key(d))
		}
	}
	return keys
}

// checkEach fails a device that is gone, and checks the others.
func checkEach(devices []device.Slot, check func(device.Slot) (checkResult, string)) (findings []finding) {
	for _, d := range devices {
		f := finding{d, checkFailed, "it is gone"}
		if !d.Lost {
			f.Result, f.Text = check(d)
		}
		findings = append(findings, f)
	}
	return findings
}

// checkProcesses fails a device that is in use.
func (s *service) checkProcesses(ctx context.Context, devices []device.Slot) []finding {
	values := s.readFresh(ctx, keysOf(devices, func(d device.Slot) device.Key { return d.Key }), []field.ID{field.ProcessCount})
	return checkEach(devices, func(d device.Slot) (checkResult, string) {
		switch count := values[source.Pair{Device: d.Key, Field: field.ProcessCount}]; {
		case !count.Present():
			return checkSkipped, "its processes cannot be counted: " + count.String()
		case count.Int() > 0:
			return checkFailed, fmt.Sprintf("processes that use it: %d", count.Int())
		}
		return checkPassed, "no process uses it"
	})
}

// checkTopology fails a GPU whose link to another of the GPUs has no weight.
func (s *service) checkTopology(ctx context.Context, devices []device.Slot) []finding {
	places, err := topology.Read(ctx, s.Engine)
	peers := keysOf(devices, func(d device.Slot) device.Key { return device.GPU(d.PCI) })
	return checkEach(devices, func(d device.Slot) (checkResult, string) {
		if err != nil || d.Vendor != device.AMD {
			return checkSkipped, "its driver gives no link weights"
		}
		var unknown []string
		for _, peer := range peers {
			if peer.PCI != d.PCI && places[d.PCI].Links[peer.PCI].Weight == 0 {
				unknown = append(unknown, peer.PCI.String())
			}
		}
		if len(unknown) > 0 {
			return checkFailed, "it has no known link to " + strings.Join(unknown, ", ")
		}
		return checkPassed, "its link to each other GPU has a weight"
	})
}

// checkParameters fails a GPU with a temperature at its critical limit. No driver gives limits for voltages.
func (s *service) checkParameters(ctx context.Context, devices []device.Slot) []finding {
	var fields []field.ID
	for _, sensor := range field.LimitedTemperatures {
		fields = append(fields, sensor.Value, sensor.Critical)
	}
	values := s.readFresh(ctx, keysOf(devices, func(d device.Slot) device.Key { return device.GPU(d.PCI) }), fields)
	return checkEach(devices, func(d device.Slot) (checkResult, string) {
		result := checkPassed
		var texts []string
		for _, sensor := range field.LimitedTemperatures {
			value, known := values[source.Pair{Device: device.GPU(d.PCI), Field: sensor.Value}].Number()
			critical, limited := values[source.Pair{Device: device.GPU(d.PCI), Field: sensor.Critical}].Number()
			if known && limited {
				texts = append(texts, fmt.Sprintf("%s %.0f C, critical at %.0f C", sensor.Name, value/1000, critical/1000))
				if value >= critical {
					result = checkFailed
				}
			}
		}
		if len(texts) == 0 {
			return checkSkipped, "no temperature with a limit can be read"
		}
		return result, strings.Join(texts, "; ")
	})
}
