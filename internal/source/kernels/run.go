package kernels

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

const (
	// hangTimeout is how long a GPU may take over one call. No kernel takes a tenth of it.
	hangTimeout = 10 * time.Second
	// openTimeout allows for compiling the kernels.
	openTimeout = time.Minute
	// pollInterval is how often a run reports its progress and looks for hangs.
	pollInterval = 200 * time.Millisecond
)

// Tester is the component that answers source.RunTests.
type Tester struct {
	source.Report
	Runtime Runtime
}

// Capabilities implements source.Component.
func (t Tester) Capabilities() source.Capabilities {
	calls := source.Handlers{}
	source.RunTests.Handle(calls, func(ctx context.Context, request source.TestRequest) ([]source.TestedGPU, error) {
		return Run(ctx, t.Runtime, request), ctx.Err()
	})
	return source.Capabilities{Calls: calls}
}

// result is what a test that passed has to say.
type result struct {
	detail string
	speeds map[source.SpeedName]float64
}

// run takes all GPUs through each test together. A GPU that hangs is left behind.
type run struct {
	gpus []*gpu
	// stopped has the reason for each GPU that is left out of the remaining tests.
	stopped map[*gpu]error
	tested  map[*gpu]*source.TestedGPU
}

// Run tests GPUs. It can be called once in a process, since it frees nothing.
func Run(ctx context.Context, rt Runtime, request source.TestRequest) []source.TestedGPU {
	// A thread that returns from a call should not have to wait for a processor.
	runtime.GOMAXPROCS(len(request.GPUs) + 1)
	all := make([]source.TestedGPU, len(request.GPUs))
	r := &run{stopped: map[*gpu]error{}, tested: map[*gpu]*source.TestedGPU{}}
	for i, address := range request.GPUs {
		g := &gpu{address: address, runtime: rt, calls: rt.Calls(), began: time.Now()}
		r.gpus = append(r.gpus, g)
		all[i].GPU = address
		r.tested[g] = &all[i]
	}
	r.open(ctx)
	r.test(ctx, source.MemoryTest, 0, func(g *gpu) (result, error) { return g.testMemory(request.Shared) })
	r.test(ctx, source.ComputeTest, 0, (*gpu).testCompute)

	// A GPU that has given wrong results would make its peers' copies look wrong.
	sound := slices.DeleteFunc(slices.Clone(r.gpus), func(g *gpu) bool { return !r.passedAll(g) })
	prepared := r.each(ctx, string(source.BandwidthTest), 0, hangTimeout, func(g *gpu) (result, error) {
		g.prepareCopies()
		return result{}, g.err
	})
	sound = slices.DeleteFunc(sound, func(g *gpu) bool { return prepared[g].err != nil })
	links := new(linkLock)
	r.test(ctx, source.BandwidthTest, 0, func(g *gpu) (result, error) { return g.testBandwidth(neighbours(sound, g), links) })

	end := time.Now().Add(request.Load)
	r.test(ctx, source.LoadTest, request.Load, func(g *gpu) (result, error) { return g.testLoad(ctx, end) })
	return all
}

// open blames no GPU: whatever goes wrong here may be the runtime's fault.
func (r *run) open(ctx context.Context) {
	answers := r.each(ctx, source.StartingTests, 0, openTimeout, func(g *gpu) (result, error) {
		g.open()
		return result{}, g.err
	})
	for g, a := range answers {
		if a.err != nil {
			r.stopped[g] = errors.New(a.err.Error()) // without its type, outcomeOf gives Untested
			continue
		}
		const transfersPerClock = 2
		r.tested[g].PeakMemoryBandwidth = transfersPerClock * 1000 * float64(g.MemoryClockKHz) * float64(g.MemoryBusBits) / 8
	}
}

func (r *run) passedAll(g *gpu) bool {
	return !slices.ContainsFunc(r.tested[g].Tests, func(t source.TestResult) bool { return t.Outcome != source.Passed })
}

// neighbours returns the GPUs before and after one in a ring.
func neighbours(ring []*gpu, g *gpu) []*gpu {
	at := slices.Index(ring, g)
	if at < 0 || len(ring) < 2 {
		return nil
	}
	return slices.Compact([]*gpu{ring[(at+1)%len(ring)], ring[(at+len(ring)-1)%len(ring)]})
}

// test records one test for every GPU. An error that stopped a GPU is recorded once.
func (r *run) test(ctx context.Context, name source.TestName, lasts time.Duration, test func(*gpu) (result, error)) {
	answers := r.each(ctx, string(name), lasts, hangTimeout, test)
	for _, g := range r.gpus {
		a, ran := answers[g]
		if !ran {
			a.err = r.stopped[g]
		}
		t := source.TestResult{Name: name, Outcome: outcomeOf(a.err), Detail: a.detail, Speeds: a.speeds}
		if a.err != nil {
			t.Detail = a.err.Error()
		}
		if r.stopped[g] != nil && t.Outcome == source.TestFailed {
			r.stopped[g] = fmt.Errorf("it stopped working in the %s test", name)
		}
		r.tested[g].Tests = append(r.tested[g].Tests, t)
	}
}

type answer struct {
	result
	gpu *gpu
	err error
}

// each does one step on every GPU that is not stopped, each on a thread of its own.
// If the step lasts a known time, its progress is reported as a share of that.
func (r *run) each(ctx context.Context, step string, lasts, timeout time.Duration, do func(*gpu) (result, error)) map[*gpu]answer {
	done := make(chan answer, len(r.gpus))
	pending := map[*gpu]bool{}
	for _, g := range r.gpus {
		if r.stopped[g] == nil {
			pending[g] = true
			g.markAnswered()
			go func() { done <- g.onOwnThread(do) }()
		}
	}
	answers := map[*gpu]answer{}
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	for began := time.Now(); len(pending) > 0; {
		progress := source.Progress{Step: step}
		if lasts > 0 {
			progress.Done = min(1, float64(time.Since(began))/float64(lasts))
		}
		source.ReportProgress(ctx, progress)
		select {
		case a := <-done:
			if pending[a.gpu] {
				answers[a.gpu] = a
				r.stopped[a.gpu] = a.gpu.err
				delete(pending, a.gpu)
			}
		case <-poll.C:
		}
		for g := range pending {
			if time.Since(g.began)-time.Duration(g.lastAnswer.Load()) > timeout {
				g.hung.Store(true)
				r.stopped[g] = wrongResult(fmt.Sprintf("it hangs: no answer in %v", timeout))
				answers[g] = answer{err: r.stopped[g]}
				delete(pending, g)
			}
		}
	}
	return answers
}

// onOwnThread locks the goroutine to a thread, to which a runtime ties its current GPU.
func (g *gpu) onOwnThread(do func(*gpu) (result, error)) answer {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if g.Device != nil {
		g.err = g.MakeCurrent()
	}
	if g.err != nil {
		return answer{gpu: g, err: g.err}
	}
	res, err := do(g)
	return answer{result: res, gpu: g, err: err}
}
