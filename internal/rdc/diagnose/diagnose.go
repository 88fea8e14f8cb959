// Package diagnose has the quick checks of a GPU that run nothing on it, and so
// cannot disturb a job.
package diagnose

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

// Result is how a check went, numbered as in AMD's RDC. A graver one is greater.
type Result uint32

// The results. A check that could not be made is skipped, never passed.
const (
	Pass Result = iota
	Skip
	Warn
	Fail
)

// Finding is the result of one check on one device.
type Finding struct {
	Device device.Slot
	Result Result
	Text   string
}

// Node is what the checks read.
type Node struct {
	Engine *telemetry.Engine
}

// Check returns a finding for each device.
type Check func(Node, context.Context, []device.Slot) []Finding

// readTimeout bounds the wait for a GPU that hangs.
const readTimeout = 5 * time.Second

// read returns fresh values. Those that do not come in time are absent.
func (n Node) read(ctx context.Context, keys []device.Key, fields []field.ID) map[source.Pair]source.Value {
	values := map[source.Pair]source.Value{}
	watch, err := n.Engine.Watch(telemetry.Spec{Devices: keys, Fields: fields, Interval: time.Second, Relaxed: true})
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

// each fails a device that is gone, and leaves the others to check.
func each(devices []device.Slot, check func(device.Slot) (Result, string)) (findings []Finding) {
	for _, d := range devices {
		f := Finding{d, Fail, "it is gone"}
		if !d.Lost {
			f.Result, f.Text = check(d)
		}
		findings = append(findings, f)
	}
	return findings
}

// Processes fails a device that is in use.
func (n Node) Processes(ctx context.Context, devices []device.Slot) []Finding {
	values := n.read(ctx, keysOf(devices, func(d device.Slot) device.Key { return d.Key }), []field.ID{field.ProcessCount})
	return each(devices, func(d device.Slot) (Result, string) {
		switch count := values[source.Pair{Device: d.Key, Field: field.ProcessCount}]; {
		case !count.Present():
			return Skip, "its processes cannot be counted: " + count.String()
		case count.Int() > 0:
			return Fail, fmt.Sprintf("processes that use it: %d", count.Int())
		}
		return Pass, "no process uses it"
	})
}

// Topology fails a GPU whose link to another of the GPUs has no weight.
func (n Node) Topology(ctx context.Context, devices []device.Slot) []Finding {
	places, err := topology.Read(ctx, n.Engine)
	peers := keysOf(devices, func(d device.Slot) device.Key { return device.GPU(d.PCI) })
	return each(devices, func(d device.Slot) (Result, string) {
		if err != nil || d.Vendor != device.AMD {
			return Skip, "its driver gives no link weights"
		}
		var unknown []string
		for _, peer := range peers {
			if peer.PCI != d.PCI && places[d.PCI].Links[peer.PCI].Weight == 0 {
				unknown = append(unknown, peer.PCI.String())
			}
		}
		if len(unknown) > 0 {
			return Fail, "it has no known link to " + strings.Join(unknown, ", ")
		}
		return Pass, "its link to each other GPU has a weight"
	})
}

// Parameters fails a GPU with a temperature at its critical limit. No driver gives limits for voltages.
func (n Node) Parameters(ctx context.Context, devices []device.Slot) []Finding {
	var fields []field.ID
	for _, s := range field.LimitedTemperatures {
		fields = append(fields, s.Value, s.Critical)
	}
	values := n.read(ctx, keysOf(devices, func(d device.Slot) device.Key { return device.GPU(d.PCI) }), fields)
	return each(devices, func(d device.Slot) (Result, string) {
		result, texts := Pass, []string(nil)
		for _, s := range field.LimitedTemperatures {
			value, known := values[source.Pair{Device: device.GPU(d.PCI), Field: s.Value}].Number()
			critical, limited := values[source.Pair{Device: device.GPU(d.PCI), Field: s.Critical}].Number()
			if known && limited {
				if texts = append(texts, fmt.Sprintf("%s %.0f C, critical at %.0f C", s.Name, value/1000, critical/1000)); value >= critical {
					result = Fail
				}
			}
		}
		if len(texts) == 0 {
			return Skip, "no temperature with a limit can be read"
		}
		return result, strings.Join(texts, "; ")
	})
}
