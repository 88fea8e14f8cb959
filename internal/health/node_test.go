package health

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/workload"
)

// slowest is the longest that a fault takes to show: error counts are read less often.
const slowest = 12 * time.Second

// values are readings by field.
type values map[field.ID]int64

// node has healthy GPUs, and a pod on the first.
type node struct {
	*Monitor
	t      *testing.T
	src    *sourcetest.Fake
	engine *telemetry.Engine
	// standby takes over what src cannot read. It offers no field at first.
	standby  *sourcetest.Fake
	store    *state.Store
	hostRoot string
	// stop ends the daemon.
	stop func()
}

func onNode(t *testing.T, test func(*node)) {
	onGPUs(t, 2, values{field.ECCCorrectable: 0, field.ECCUncorrectable: 0, field.LinkErrors[1]: 0}, test)
}

// onGPUs runs a test on GPUs that give their power and some values, and support nothing else.
func onGPUs(t *testing.T, gpus int, healthy values, test func(*node)) {
	synctest.Test(t, func(t *testing.T) {
		n := &node{t: t, store: state.Open("", nil), hostRoot: t.TempDir()}
		n.src = sourcetest.New("fake", gpus, watchedFields...)
		n.standby = sourcetest.New("standby", gpus)
		for gpu := range gpus {
			for _, id := range watchedFields {
				n.src.Set(sourcetest.Pair(gpu, id), source.Absent(source.Unsupported, ""))
			}
			n.give(gpu, values{field.Power: 100e6})
			n.give(gpu, healthy)
		}
		n.boot("first")
		n.start()
		defer func() { n.stop() }()
		n.after(3*time.Second, Pass)
		test(n)
	})
}

func (n *node) boot(id string) {
	dir := filepath.Join(n.hostRoot, "proc/sys/kernel/random")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		n.t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "boot_id"), []byte(id+"\n"), 0o600); err != nil {
		n.t.Fatal(err)
	}
}

// start runs a daemon, which first reads a backlog of the kernel's log.
func (n *node) start(backlog ...source.Event) {
	n.engine = telemetry.New(telemetry.Options{}, n.src, n.standby)
	thresholds, _ := ParseThresholds(nil)
	uses := []workload.Use{{Device: sourcetest.GPU(0), Workload: workload.Workload{Namespace: "ml", Pod: "train"}}}
	m, err := New(Options{
		Engine: n.engine, Store: n.store, Workloads: func() []workload.Use { return uses }, HostRoot: n.hostRoot, Thresholds: thresholds, Log: zap.NewNop(),
	})
	if err != nil {
		n.t.Fatal(err)
	}
	n.Monitor = m
	if r := n.Report(); r.Status != Unknown || r.Reason == "" {
		n.t.Errorf("before any reading the node is %v (%s)", r.Status, r.Reason)
	}
	n.setBus(func() (gpus []pci.GPU) {
		for _, d := range n.src.Describe().Devices {
			gpus = append(gpus, pci.GPU{Address: d.PCI, Driver: "amdgpu"})
		}
		return gpus
	})
	for _, event := range backlog {
		event.Past = true
		n.engine.Notify(event)
	}
	ctx, cancel := context.WithCancel(n.t.Context())
	var running sync.WaitGroup
	running.Go(func() { n.engine.Run(ctx) })
	running.Go(func() { m.Run(ctx) })
	n.stop = func() {
		cancel()
		running.Wait()
	}
}

func (n *node) restart(backlog ...source.Event) {
	n.stop()
	time.Sleep(5 * time.Second)
	n.start(backlog...)
}

// setBus replaces the reading of the PCI bus, and forgets the scans so far.
func (n *node) setBus(read func() []pci.GPU) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.readBus = func(string) busState { return busState{gpus: read()} }
	n.bus, n.scan = busState{}, nil
}

func (n *node) set(id field.ID, v source.Value) { n.src.Set(sourcetest.Pair(0, id), v) }

func (n *node) give(gpu int, given values) {
	for id, value := range given {
		n.src.Set(sourcetest.Pair(gpu, id), source.Int(value))
	}
}

// describe edits every GPU's description.
func (n *node) describe(edit func(*device.Device)) {
	for _, src := range []*sourcetest.Fake{n.src, n.standby} {
		src.Change(func(d *source.Description) {
			for i := range d.Devices {
				edit(&d.Devices[i])
			}
		})
	}
	pass(2 * time.Second)
}

func (n *node) removeFirstGPU() {
	n.src.Change(func(d *source.Description) { d.Devices = d.Devices[1:] })
	n.standby.Change(func(d *source.Description) { d.Devices = d.Devices[1:] })
}

// notify reports an event of the first GPU.
func (n *node) notify(event source.Event) {
	event.Device = sourcetest.GPU(0)
	n.engine.Notify(event)
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func ruleNames(faults []Fault) (names []string) {
	for _, f := range faults {
		names = append(names, f.Rule)
	}
	return names
}

func (n *node) gpu(index int) *GPU { return n.Report().Of(sourcetest.GPU(index).PCI) }

func (n *node) wantGPU(index int, want Status, rules ...string) {
	n.t.Helper()
	if g := n.gpu(index); g.Status != want || !slices.Equal(ruleNames(g.Faults), rules) {
		n.t.Fatalf("GPU %d is %v %v (%s), want %v %v", index, g.Status, ruleNames(g.Faults), g.Reason, want, rules)
	}
}

// after lets time pass, and checks the first GPU's status and faults, and that the second passes.
func (n *node) after(d time.Duration, want Status, rules ...string) {
	n.t.Helper()
	pass(d)
	n.wantGPU(0, want, rules...)
	n.wantGPU(1, Pass)
}

// wantNode checks the node's status and its own faults.
func (n *node) wantNode(want Status, rules ...string) {
	n.t.Helper()
	if r := n.Report(); r.Status != want || !slices.Equal(ruleNames(r.Faults), rules) {
		n.t.Fatalf("the node is %v %v (%s), want %v %v", r.Status, ruleNames(r.Faults), r.Reason, want, rules)
	}
}

func (n *node) wantEvidence(want string) {
	n.t.Helper()
	if got := n.gpu(0).Faults[0].Evidence; got != want {
		n.t.Errorf("the evidence is %q, want %q", got, want)
	}
}
