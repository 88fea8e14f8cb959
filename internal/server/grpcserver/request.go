package grpcserver

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/telemetry"
)

const (
	maxNames = 4096 // of devices, and of fields, in one request

	defaultWait = 10 * time.Second
	maxWait     = 5 * time.Minute
)

// selection is any request that names devices and fields.
type selection interface {
	GetDevices() []string
	GetFields() []string
}

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

// words splits the entries of a list at commas.
func words(what string, entries []string) ([]string, error) {
	var all []string
	for word := range strings.SplitSeq(strings.Join(entries, ","), ",") {
		word = strings.TrimSpace(word)
		if word != "" {
			all = append(all, word)
		}
		if len(all) > maxNames {
			return nil, invalid("more than %d %s are named", maxNames, what)
		}
	}
	if len(all) == 0 && len(entries) > 0 {
		return nil, invalid("the list of %s has only empty entries", what)
	}
	return all, nil
}

func selectFields(entries []string) ([]field.ID, error) {
	names, err := words("fields", entries)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		names = []string{"default"}
	}
	ids, err := field.Select(names)
	if err != nil {
		return nil, invalid("%v", err)
	}
	return ids, nil
}

// selector picks a GPU with all its partitions, or one partition.
type selector struct {
	index     int // -1 if the GPU is picked by address
	pci       device.Address
	partition int32
}

func parseSelector(name string) (selector, error) {
	s := selector{index: -1, partition: device.Whole}
	separator := "."
	if strings.Contains(name, ":") {
		separator = "/"
	}
	gpu, partition, hasPartition := strings.Cut(name, separator)
	var n uint64
	var err error
	if separator == "/" {
		s.pci, err = device.ParseAddress(gpu)
	} else {
		n, err = strconv.ParseUint(gpu, 10, 31)
		s.index = int(n)
	}
	if err == nil && hasPartition {
		n, err = strconv.ParseUint(partition, 10, 31)
		s.partition = int32(n)
	}
	if err != nil {
		return s, invalid("%.80q is not a device; give an index (0), a partition (0.1) or a PCI address (0000:0c:00.0)", name)
	}
	return s, nil
}

// selectorsOf lists the selectors that pick a device.
func selectorsOf(slot device.Slot) [4]selector {
	return [4]selector{
		{index: slot.Index, partition: device.Whole}, {index: slot.Index, partition: slot.Partition},
		{index: -1, pci: slot.PCI, partition: device.Whole}, {index: -1, pci: slot.PCI, partition: slot.Partition},
	}
}

// pickDevices returns the named devices in the inventory's order, or all.
func pickDevices(slots []device.Slot, entries []string) ([]device.Slot, error) {
	names, err := words("devices", entries)
	if err != nil || len(names) == 0 {
		return slots, err
	}
	selectors := make([]selector, len(names))
	found := map[selector]bool{}
	for i, name := range names {
		if selectors[i], err = parseSelector(name); err != nil {
			return nil, err
		}
		found[selectors[i]] = false
	}
	picked := slices.DeleteFunc(slices.Clone(slots), func(slot device.Slot) bool {
		unwanted := true
		for _, s := range selectorsOf(slot) {
			if _, named := found[s]; named {
				found[s] = true
				unwanted = false
			}
		}
		return unwanted
	})
	for i, s := range selectors {
		if !found[s] {
			return nil, status.Errorf(codes.NotFound, "no device %.80s; `rdcd devices` lists them", names[i])
		}
	}
	return picked, nil
}

func (s *service) selectDevices(ctx context.Context, entries []string) ([]device.Slot, error) {
	if err := s.engine.WaitReady(ctx); err != nil {
		return nil, err
	}
	return pickDevices(s.engine.Devices(), entries)
}

// selectGPUs is selectDevices for whole GPUs: a partition stands for its GPU.
func (s *service) selectGPUs(ctx context.Context, names []string) ([]device.Slot, error) {
	picked, err := s.selectDevices(ctx, names)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(s.engine.Devices()), func(gpu device.Slot) bool {
		return gpu.IsPartition() || !slices.ContainsFunc(picked, func(p device.Slot) bool { return p.PCI == gpu.PCI })
	}), nil
}

func keysOf(slots []device.Slot) []device.Key {
	keys := make([]device.Key, len(slots))
	for i, slot := range slots {
		keys[i] = slot.Key
	}
	return keys
}

// callersSpec starts the description of a watch that belongs to the caller of a method.
func callersSpec(ctx context.Context) telemetry.Spec {
	method, _ := grpc.Method(ctx)
	return telemetry.Spec{Owner: callerOf(ctx).Caller, Origin: path.Base(method)}
}

// spec describes the watch that a request asks for. One that names no device
// also follows the devices that appear later.
func (s *service) spec(ctx context.Context, request selection, interval *durationpb.Duration) (spec telemetry.Spec, err error) {
	spec = callersSpec(ctx)
	if spec.Fields, err = selectFields(request.GetFields()); err != nil {
		return spec, err
	}
	if spec.Interval, err = positive("interval", interval, 0); err != nil {
		return spec, err
	}
	slots, err := s.selectDevices(ctx, request.GetDevices())
	if len(request.GetDevices()) > 0 {
		spec.Devices = keysOf(slots)
	}
	return spec, err
}

// positive reads a duration that may be unset, but not zero or less.
func positive(name string, d *durationpb.Duration, fallback time.Duration) (time.Duration, error) {
	if d != nil && (!d.IsValid() || d.AsDuration() <= 0) {
		return 0, invalid("the %s is %v; it must be more than 0, or left out", name, d.AsDuration())
	}
	return cmp.Or(d.AsDuration(), fallback), nil
}

// waitFor bounds the wait for first samples, leaving time for the reply to
// reach the client before its deadline.
func waitFor(ctx context.Context, asked *durationpb.Duration) (context.Context, context.CancelFunc, error) {
	wait := defaultWait
	if asked != nil {
		wait = asked.AsDuration()
	}
	if wait < 0 || wait > maxWait {
		return nil, nil, invalid("the wait is %v; it must be from 0 to %v", wait, maxWait)
	}
	if deadline, ok := ctx.Deadline(); ok {
		left := time.Until(deadline)
		wait = min(wait, left-min(left/4, time.Second))
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	return ctx, cancel, nil
}
