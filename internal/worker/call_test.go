package worker

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
)

func TestADeclaredCallAndPerGPUQueuesCrossToTheDaemon(t *testing.T) {
	r := newRig(t, source.Ready, nil).run().watch(100)
	r.want(100, "100")
	got, err := source.GetTopology.Do(t.Context(), r, source.None{})
	if err != nil || !reflect.DeepEqual(got, fakeTopology) {
		t.Errorf("the topology is %v: %v", got, err)
	}
	if _, err := source.ListProcesses.Do(t.Context(), r, source.None{}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("a call that was not declared gave %v", err)
	}
	if queue := r.Describe().Queues.Of(pairs(100)[0]); queue.GPU != gpu.PCI {
		t.Errorf("the GPU is read in queue %v", queue)
	}
}

func TestACallsErrorKeepsItsTextAndKind(t *testing.T) {
	r := newRig(t, source.Ready, nil).run().watch(100)
	r.want(100, "100")
	_, err := count.Do(t.Context(), r, -1)
	if !errors.Is(err, source.ErrOutOfRange) || errors.Is(err, source.ErrBusy) || err.Error() != "outside the GPU's range: -1" {
		t.Errorf("got %v", err)
	}
}

func TestACallStartsNoWorker(t *testing.T) {
	r := newRig(t, source.Ready, nil).run()
	r.await(idle)
	if _, err := count.Do(t.Context(), r, 0); !errors.Is(err, source.ErrNotRunning) || r.starts() != 1 {
		t.Errorf("got %v after %d starts", err, r.starts())
	}
}

func TestALongCallReportsItsStepsAndOutlastsTheDeadline(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	r := newRig(t, source.Ready, shortDeadline).run().watch(100)
	r.want(100, "100")
	var steps []source.Progress
	ctx := source.WithProgress(t.Context(), func(p source.Progress) { steps = append(steps, p) })
	if n, err := count.Do(ctx, r, 20); n != 20 || err != nil {
		t.Fatalf("got %d and %v", n, err)
	}
	if len(steps) != 20 || steps[10] != (source.Progress{Step: "10", Done: 0.5}) {
		t.Errorf("the steps are %v", steps)
	}
}

func TestCancellingACallFreesTheWorker(t *testing.T) {
	r := newRig(t, source.Ready, nil).run().watch(100)
	r.want(100, "100")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ctx = source.WithProgress(ctx, func(source.Progress) { cancel() })
	if _, err := block.Do(ctx, r, source.None{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	r.want(101, "101")
	if r.starts() != 1 {
		t.Errorf("it started %d times", r.starts())
	}
}
