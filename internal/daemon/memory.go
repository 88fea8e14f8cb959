package daemon

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"go.uber.org/zap"
)

const (
	// workingMemory is what the daemon aims to stay within beside its history, with
	// every caller at its limits. leastMemory is what it needs with no caller.
	workingMemory = 144 << 20
	leastMemory   = 32 << 20
)

// garbagePercent is half of Go's default. The daemon allocates so little that it then
// collects hardly more often than every two minutes, which Go does anyway.
const garbagePercent = 50

// collectSooner lowers the garbage that may pile up, unless GOGC is set.
func collectSooner() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(garbagePercent)
	}
}

// limitMemory sets the Go runtime's soft memory limit, unless GOMEMLIMIT does, and has
// it follow the cgroup's until ctx ends. Near the limit, garbage is collected sooner.
func limitMemory(ctx context.Context, history uint64, log *zap.Logger) {
	provider := func() (uint64, error) {
		cgroup, err := memlimit.FromCgroup()
		if err != nil { // no limit, or no cgroups
			return history + workingMemory, nil
		}
		return memoryLimit(history, cgroup), nil
	}
	bytes, err := memlimit.Set(memlimit.WithProvider(provider), memlimit.WithRatio(1), memlimit.WithRefreshInterval(ctx, time.Minute))
	if err != nil {
		log.Warn("the Go runtime has no memory limit", zap.Error(err))
		return
	}
	log.Debug("set the Go runtime's memory limit", zap.Int64("bytes", bytes))
}

// memoryLimit leaves half of the cgroup to the workers, unless the history needs more:
// a limit below the live heap would only keep the collector running.
func memoryLimit(history, cgroup uint64) uint64 {
	share := max(cgroup/2, history+leastMemory)
	return min(share, history+workingMemory, cgroup/10*9)
}
