package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/api/proto/rdc"
	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

func nothingToHeal() {}

// gpuTracks gives each GPU all faults. The first round shares them out, to be short.
func (c *chaos) gpuTracks() (tracks []*chaosTrack) {
	for i, g := range c.gpus {
		faults := c.gpuFaults(g)
		for j := range faults {
			faults[j].rare = j%len(c.gpus) != i
		}
		tracks = append(tracks, &chaosTrack{name: g.pci, faults: faults, recovered: func(since time.Time) error {
			if found := c.latest.Find("rdcd_gpu_memory_size_bytes", "pci", g.pci); len(g.devices) > 1 && len(found) != 1+len(g.devices) {
				return fmt.Errorf("%d partitions have the sizes %v", len(g.devices), found)
			}
			return cmp.Or(c.latest.Check(1, "rdcd_gpu_up", "pci", g.pci, "partition", ""),
				c.served(since, func(q quantity) bool { return q.pci == g.pci && q.metric != chaosWaves }))
		}})
	}
	return tracks
}

func (c *chaos) gpuFaults(g *chaosGPU) []chaosFault {
	// spoil takes over about half of the GPU's changing files.
	spoil := func(how func(r *rand.Rand, name, content string)) func(*rand.Rand) func() {
		return func(r *rand.Rand) func() {
			_, files := g.readings(c.ticks)
			names := slices.Sorted(maps.Keys(files))
			for _, i := range r.Perm(len(names))[:1+r.IntN(len(names))] {
				g.spoilt[names[i]] = true
				how(r, names[i], files[names[i]])
			}
			return func() { clear(g.spoilt) }
		}
	}
	return []chaosFault{
		{name: "files vanish", hold: outlast, inject: spoil(func(_ *rand.Rand, name, _ string) { g.Delete(name) })},
		{name: "files block", hold: outlast, inject: spoil(func(_ *rand.Rand, name, _ string) { g.Block(name) })},
		{name: "files are short", hold: outlast, inject: spoil(func(r *rand.Rand, name, content string) {
			if name != "gpu_metrics" {
				// In a plain file, the first digits of a number that was never read pass for an edit by hand.
				content = strings.TrimRight(content, "0123456789\n") + "0"
			}
			g.WriteRaw(name, content[:r.IntN(len(content))])
		})},
		{name: "files hold garbage", hold: outlast, inject: spoil(func(r *rand.Rand, name, _ string) { g.WriteRaw(name, garbage(r)) })},
		{name: "unplugged", hold: outlast, inject: func(*rand.Rand) func() {
			c.unplug(g)
			return func() { c.plug(g) }
		}},
		{name: "repartitioned", inject: func(r *rand.Rand) func() {
			modes := slices.DeleteFunc(slices.Sorted(maps.Keys(partitionCounts)), func(m string) bool { return partitionCounts[m] == len(g.devices) })
			c.divide(g, modes[r.IntN(len(modes))])
			return nothingToHeal
		}},
	}
}

// garbage returns what no driver means as a reading.
func garbage(r *rand.Rand) string {
	noise := make([]byte, 16+r.IntN(8192))
	for i := range noise {
		noise[i] = byte(r.Uint32())
	}
	kinds := []string{string(noise), "N/A\n", "-1\n", "18446744073709551615\n", "99999999999999999999999\n", "12abc\n", "\x00\x00\x00\x00", "ue: x\nce: \n"}
	return kinds[r.IntN(len(kinds))]
}

// workerTrack has recovered once another worker serves the chosen values.
func (c *chaos) workerTrack(source string, chosen func(quantity) bool, faults ...chaosFault) *chaosTrack {
	victim := 0
	for i, f := range faults {
		faults[i].inject = func(r *rand.Rand) func() {
			victim = c.workerPID(source)
			return f.inject(r)
		}
	}
	return &chaosTrack{name: source, faults: faults, recovered: func(since time.Time) error {
		if pid := c.workerPID(source); pid == 0 || pid == victim {
			return fmt.Errorf("its worker is %d, and was %d", pid, victim)
		}
		return c.served(since, chosen)
	}}
}

// workerPID returns the child of the test's own daemon that serves a source, or 0.
func (c *chaos) workerPID(source string) int {
	status, err := rdcdv1.NewTelemetryServiceClient(c.operator).GetStatus(c.t.Context(), &rdcdv1.GetStatusRequest{})
	if err != nil {
		c.fail("%v", err)
	}
	for _, s := range status.GetSources() {
		if s.GetName() == source {
			return int(s.GetPid())
		}
	}
	return 0
}

// signalWorker leaves it to the daemon to deal with the worker, even a stopped one.
func (c *chaos) signalWorker(source string, signal syscall.Signal) func(*rand.Rand) func() {
	return func(*rand.Rand) func() {
		// A change of GPUs may just have ended the worker.
		c.await(source+" has no worker", func() error {
			if pid := c.workerPID(source); pid > 0 {
				return syscall.Kill(pid, signal)
			}
			return errors.New("it has no process id")
		})
		return nothingToHeal
	}
}

func (c *chaos) profilerTrack() *chaosTrack {
	misbehave := func(fault string) func(*rand.Rand) func() {
		return func(*rand.Rand) func() {
			c.rocm.Fault("get", fault)
			c.profilerDown = true
			c.tellProfiler()
			return func() {
				c.profilerDown = false
				c.tellProfiler()
				c.rocm.Heal()
			}
		}
	}
	return c.workerTrack("profiler", func(q quantity) bool { return q.metric == chaosWaves },
		chaosFault{name: "worker killed", inject: c.signalWorker("profiler", syscall.SIGKILL)},
		chaosFault{name: "worker hung", hold: outlast, inject: misbehave("hang")},
		chaosFault{name: "worker stopped", rare: true, inject: c.signalWorker("profiler", syscall.SIGSTOP)},
		chaosFault{name: "worker crashes", rare: true, hold: outlast, inject: misbehave("segfault")})
}

func (c *chaos) nvmlTrack() *chaosTrack {
	return c.workerTrack("nvml", func(q quantity) bool { return q.pci == nvidiaServer },
		chaosFault{name: "worker killed", inject: c.signalWorker("nvml", syscall.SIGKILL)},
		chaosFault{name: "worker stopped", inject: c.signalWorker("nvml", syscall.SIGSTOP)})
}

// diskTrack fills the disk by a limit on the size of the daemon's files, which needs no mount.
func (c *chaos) diskTrack() *chaosTrack {
	const refused = 12
	client := rdcClient{rdc.NewRdcAPIClient(c.operator), c.t}
	limit := func(bytes uint64) {
		if err := unix.Prlimit(c.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil); err != nil {
			c.fail("%v", err)
		}
	}
	fill := func(*rand.Rand) func() {
		kept := client.group("kept")
		destroy := &rdc.DestroyGpuGroupRequest{GroupId: kept}
		limit(uint64(2 * os.Getpagesize()))
		wantStatus(c.t, refused)(client.CreateGpuGroup(c.t.Context(), &rdc.CreateGpuGroupRequest{GroupName: "refused"}))
		wantStatus(c.t, refused)(client.DestroyGpuGroup(c.t.Context(), destroy))
		return func() {
			if groups := client.groups(); !slices.Equal(groups, []uint32{kept}) {
				c.fail("on a full disk the groups are %v, want %d", groups, kept)
			}
			limit(unix.RLIM_INFINITY)
			wantStatus(c.t, 0)(client.DestroyGpuGroup(c.t.Context(), destroy))
		}
	}
	return &chaosTrack{
		name: "state", faults: []chaosFault{{name: "disk full", hold: outlast, inject: fill}},
		recovered: func(time.Time) error {
			if found := c.latest.Find("rdcd_finding", "code", "state_write_failed"); len(found) > 0 {
				return fmt.Errorf("the finding remains: %v", found)
			}
			return nil
		},
	}
}
