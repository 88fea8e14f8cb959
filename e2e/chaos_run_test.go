package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
)

var (
	chaosDuration = flag.Duration("chaos.duration", 0, "how long the chaos run goes on drawing faults after it has tried each once")
	chaosSeed     = flag.Uint64("chaos.seed", 1, "seed of the chaos run; 0 draws one")
)

const (
	chaosTick = 250 * time.Millisecond
	// staleAfter is twice the time after which the daemon withdraws a value.
	staleAfter = 4 * time.Second
	// outlast is how long a fault must hold for a stale value to be caught.
	outlast = staleAfter + time.Second
	// recoveryLimit covers a call's deadline and the longest wait before a restart.
	recoveryLimit = 3 * time.Minute
	longestRest   = 10 * time.Second
	// memoryBoundMiB is what the daemon promises, whatever its clients do.
	memoryBoundMiB = 256
)

// chaosFault is one way to hurt the daemon.
type chaosFault struct {
	name string
	hold time.Duration
	// rare faults are left out of the first round, which is all of a short run.
	rare   bool
	inject func(*rand.Rand) (heal func())
}

// chaosTrack deals its faults one at a time, and waits for the daemon to recover
// from each. Tracks run side by side, so their faults overlap.
type chaosTrack struct {
	name      string
	faults    []chaosFault
	recovered func(since time.Time) error

	random          *rand.Rand
	firstRound      []chaosFault
	current         *chaosFault
	heal            func()
	until, healedAt time.Time
}

func (k *chaosTrack) deal(seed, stream uint64) {
	k.random = rand.New(rand.NewPCG(seed, stream))
	for _, i := range k.random.Perm(len(k.faults)) {
		if !k.faults[i].rare {
			k.firstRound = append(k.firstRound, k.faults[i])
		}
	}
}

// step moves the track on, and reports whether it has more to do.
func (k *chaosTrack) step(c *chaos, drawing bool) bool {
	switch now := time.Now(); {
	case k.current == nil && len(k.firstRound) > 0:
		k.begin(c, k.firstRound[0])
		k.firstRound = k.firstRound[1:]
	case k.current == nil && !drawing:
		return false
	case now.Before(k.until):
	case k.current == nil:
		k.begin(c, k.faults[k.random.IntN(len(k.faults))])
	case k.heal != nil:
		k.heal()
		k.heal = nil
		k.healedAt = time.Now()
	default:
		if err := k.recovered(k.healedAt); err == nil {
			k.current = nil
			k.until = now.Add(time.Duration(k.random.Int64N(int64(longestRest))))
		} else if now.Sub(k.healedAt) > recoveryLimit {
			c.fail("%s has not recovered from %q: %v", k.name, k.current.name, err)
		}
	}
	return true
}

func (k *chaosTrack) begin(c *chaos, f chaosFault) {
	c.t.Logf("%7.1fs %s: %s", time.Since(c.began).Seconds(), k.name, f.name)
	c.dealt[f.name]++
	k.current = &f
	k.heal = f.inject(k.random)
	k.until = time.Now().Add(f.hold)
}

// chaos is a daemon, the node around it, and what is true of that node. One
// goroutine drives it all.
type chaos struct {
	*daemon
	*chaosNode
	*chaosOracle
	t        *testing.T
	operator *grpc.ClientConn
	seed     uint64
	began    time.Time
	dealt    map[string]int
	peakMiB  uint64
}

func (c *chaos) fail(format string, args ...any) {
	c.t.Helper()
	c.t.Fatalf("after %.1f s with -chaos.seed %d: %s", time.Since(c.began).Seconds(), c.seed, fmt.Sprintf(format, args...))
}

// tick moves the node's readings on, and judges one scrape.
func (c *chaos) tick() {
	c.t.Helper()
	time.Sleep(chaosTick)
	c.advance()
	c.judgeScrape()
	c.peakMiB = max(c.peakMiB, c.procStatus().RssAnon>>20)
	if c.peakMiB >= memoryBoundMiB {
		c.fail("the daemon has %d MiB of anonymous memory", c.peakMiB)
	}
}

func (c *chaos) judgeScrape() {
	c.t.Helper()
	asked := time.Now()
	if err := c.judge(c.scrape(), asked); err != nil {
		c.fail("%v", err)
	}
}

// await ticks until a condition holds.
func (c *chaos) await(what string, check func() error) {
	c.t.Helper()
	deadline := time.Now().Add(recoveryLimit)
	for c.tick(); check() != nil; c.tick() {
		if time.Now().After(deadline) {
			c.fail("%s: %v", what, check())
		}
	}
}

// startChaos returns once the daemon serves every value. heard is the witness's.
func startChaos(t *testing.T, replaced map[string]string) (c *chaos, heard func() time.Time) {
	t.Helper()
	c = &chaos{t: t, seed: *chaosSeed, began: time.Now(), dealt: map[string]int{}, chaosOracle: newChaosOracle()}
	if c.seed == 0 {
		c.seed = rand.Uint64()
	}
	t.Logf("-chaos.seed %d -chaos.duration %v", c.seed, *chaosDuration)
	c.chaosNode = newChaosNode(t, c.chaosOracle)
	c.daemon = c.startDaemon(buildWithHeapProbe(t, replaced))
	c.operator = c.dial()
	c.workerPID("nvml") // connects, before the baseline is taken
	heard = c.witness()
	c.await("at the start", func() error { return c.allServed(c.began) })
	return c, heard
}

func TestChaosLeavesEveryScrapeTrueAndNothingBehind(t *testing.T) {
	c, heard := startChaos(t, nil)
	// This comes first, since memory that the faults give back late would hide a leak.
	if err := c.requestsKeepNothing(); err != nil {
		c.fail("%v", err)
	}
	baseline, heapKiB := c.baseline(), c.liveHeapKiB()
	historyKiB, first := c.historyKiB(), time.Now()

	tracks := append(c.gpuTracks(), c.profilerTrack(), c.nvmlTrack(), c.diskTrack(), c.clientTrack(heard))
	for i, k := range tracks {
		k.deal(c.seed, uint64(i))
	}
	progress := rate.Sometimes{Interval: time.Minute}
	for busy := true; busy; {
		c.tick()
		progress.Do(func() { t.Logf("%7.1fs holding %+v", time.Since(c.began).Seconds(), c.resources()) })
		busy = false
		for _, k := range tracks {
			busy = k.step(c, time.Since(first) < *chaosDuration) || busy
		}
	}

	calm := time.Now()
	c.undivide()
	c.await("at the end", func() error { return c.allServed(calm) })
	t.Logf("faults: %v", c.dealt)
	t.Logf("%d scrapes, the slowest in %v; %d values judged, the oldest outdated by %v", c.scrapes, c.slowest, c.judged, c.oldest)
	t.Logf("anonymous memory reached %d MiB", c.peakMiB)
	t.Logf("before: %+v", baseline)
	c.await("something was left behind", func() error { return c.resources().within(baseline) })
	t.Logf("after:  %+v", c.resources())
	// The samples of greedy watches stay in the history, which has a bound of its own.
	if err := c.heapWithin("the faults", heapKiB, keptByFaultsKiB+c.historyKiB()-historyKiB); err != nil {
		c.fail("%v", err)
	}
}
