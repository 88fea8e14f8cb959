package e2e

import (
	"context"
	"math/rand/v2"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/rdcd/rdcd/api/proto/rdc"
)

// loosenJob keeps of a report which GPUs it has, and whether the figures that
// every GPU has are there.
func loosenJob(reply proto.Message) {
	stats, ok := reply.(*rdc.GetJobStatsResponse)
	if !ok || stats.GetStatus() != 0 {
		return
	}
	outline := func(u *rdc.GpuUsageInfo) *rdc.GpuUsageInfo {
		return &rdc.GpuUsageInfo{
			GpuId: u.GetGpuId(), StartTime: min(u.GetStartTime(), 1), EndTime: min(u.GetEndTime(), 1), EnergyConsumed: min(u.GetEnergyConsumed(), 1),
			PowerUsage:     &rdc.JobStatsSummary{Average: min(u.GetPowerUsage().GetAverage(), 1)},
			GpuTemperature: &rdc.JobStatsSummary{MaxValue: min(u.GetGpuTemperature().GetMaxValue(), 1)},
		}
	}
	// No process ran in the recording.
	stats.NumProcesses, stats.Processes = stats.GetNumProcesses()-uint32(len(stats.GetProcesses())), nil
	stats.Summary = outline(stats.GetSummary())
	stats.Summary.GpuId = 0 // it stands for no GPU
	for i, gpu := range stats.GetGpus() {
		stats.Gpus[i] = outline(gpu)
	}
}

// jobWriter takes one job after another through its life.
type jobWriter struct {
	// done counts the steps: start, stop, remove.
	done int
}

func (w *jobWriter) write(ctx context.Context, _ *rand.Rand, c rdc.RdcAPIClient) (err error) {
	switch id := strconv.Itoa(w.done / 3); w.done % 3 {
	case 0:
		err = acknowledgement(c.StartJobStats(ctx, &rdc.StartJobStatsRequest{GroupId: steadyGroup, JobId: id}))
	case 1:
		err = acknowledgement(c.StopJobStats(ctx, &rdc.StopJobStatsRequest{JobId: id}))
	default:
		err = acknowledgement(c.RemoveJob(ctx, &rdc.RemoveJobRequest{JobId: id}))
	}
	if err == nil {
		w.done++
	}
	return err
}

// verify learns a job's step by stopping it, and then removes it, so that its
// watch does not make fields readable for the other writers.
func (w *jobWriter) verify(c rdcClient) {
	ctx, id := c.t.Context(), strconv.Itoa(w.done/3)
	stats, err := c.GetJobStats(ctx, &rdc.GetJobStatsRequest{JobId: id})
	if err != nil {
		c.t.Fatal(err)
	}
	step := 0
	if stats.GetStatus() == 0 {
		stopped, _ := c.StopJobStats(ctx, &rdc.StopJobStatsRequest{JobId: id})
		step = map[uint32]int{0: 1, 6: 2}[stopped.GetStatus()]
	}
	earlier, _ := c.GetJobStats(ctx, &rdc.GetJobStatsRequest{JobId: strconv.Itoa(w.done/3 - 1)})
	if step != w.done%3 && step != (w.done+1)%3 || step != 0 && stats.GetNumGpus() != 4 || earlier.GetStatus() == 0 {
		c.t.Fatalf("after %d steps job %s is at step %d with {%v}, and the one before is {%v}", w.done, id, step, stats, earlier)
	}
	wantStatus(c.t, 0)(c.RemoveJob(ctx, &rdc.RemoveJobRequest{JobId: id}))
	w.done = w.done/3*3 + 3
}
