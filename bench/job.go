package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os/exec"
	"strconv"
	"time"
)

// job is a PyTorch process that loads the first GPU on request.
type job struct{ *coprocess }

var jobKinds = [...]string{"launch", "compute"}

func startJob(ctx context.Context) (*job, error) {
	if err := needNVIDIA(); err != nil {
		return nil, err
	}
	if exec.CommandContext(ctx, "python3", "-c", "import importlib.util as u; assert u.find_spec('torch')").Run() != nil {
		return nil, missing("python3 with PyTorch is missing")
	}
	script, err := peerSources.ReadFile("peers/job.py")
	if err != nil {
		return nil, err
	}
	j := new(job)
	if j.coprocess, err = startCoprocess(exec.CommandContext(ctx, "python3", "-c", string(script))); err != nil {
		return nil, err
	}
	if _, err = j.runAll(time.Second); err != nil {
		j.stop()
	}
	return j, err
}

// run returns the job's steps a second.
func (j *job) run(kind string, span time.Duration) (pace float64, err error) {
	if _, err = fmt.Fprintln(j.stdin, kind, span.Seconds()); err == nil {
		_, err = fmt.Fscanln(j.stdout, &pace)
	}
	return pace, err
}

func (j *job) runAll(span time.Duration) (paces [len(jobKinds)]float64, err error) {
	for i, kind := range jobKinds {
		if paces[i], err = j.run(kind, span); err != nil {
			break
		}
	}
	return paces, err
}

// measureSlowdown runs each job alone and beside rdcd, in pairs of alternating order.
func measureSlowdown(ctx context.Context, l *harness) (rows []row, err error) {
	const pairs = 16
	j, err := startJob(ctx)
	if err != nil {
		return nil, err
	}
	defer j.stop()
	var slowdowns [len(jobKinds)][]float64
	for pair := range pairs {
		var paces [2][len(jobKinds)]float64 // alone, and beside rdcd
		for _, beside := range []int{pair % 2, 1 - pair%2} {
			if paces[beside], err = l.paces(ctx, j, beside == 1); err != nil {
				return nil, err
			}
		}
		for i := range jobKinds {
			slowdowns[i] = append(slowdowns[i], 100*(paces[0][i]/paces[1][i]-1))
		}
	}
	for i, kind := range jobKinds {
		mean, standardError := meanAndError(slowdowns[i])
		noise := 2 * standardError
		rows = append(rows, row{
			work: kind + "-bound job: slowdown", ours: fmt.Sprintf("%+.2f %%", mean), peer: fmt.Sprintf("noise ±%.2f %%", noise),
			ratio: fmt.Sprintf("at most %+.2f %%", mean+noise),
			goal:  "under 0.2 %", verdict: verdict(mean+noise < 0.2),
		})
	}
	return rows, nil
}

// paces gives the GPU the same rest before the jobs, with rdcd or without.
func (l *harness) paces(ctx context.Context, j *job, beside bool) (paces [len(jobKinds)]float64, err error) {
	begin := time.Now().Add(2 * time.Second)
	if beside {
		d, err := l.daemon(ctx)
		if err != nil {
			return paces, err
		}
		defer d.stop()
		if _, err := d.value(ctx, "rdcd_gpu_power_watts"); err != nil {
			return paces, err
		}
	}
	if err := sleep(ctx, time.Until(begin)); err != nil {
		return paces, err
	}
	return j.runAll(l.span / 10)
}

func meanAndError(values []float64) (mean, standardError float64) {
	n := float64(len(values))
	squares := 0.0
	for _, v := range values {
		mean += v / n
	}
	for _, v := range values {
		squares += (v - mean) * (v - mean)
	}
	return mean, math.Sqrt(squares / (n - 1) / n)
}

// measureBurst counts a burst as seen if the maximum rises by half.
func measureBurst(ctx context.Context, l *harness) ([]row, error) {
	const halfway = 7400 * time.Millisecond
	j, err := startJob(ctx)
	if err != nil {
		return nil, err
	}
	defer j.stop()
	if err := sleep(ctx, settleTime); err != nil {
		return nil, err
	}
	d, err := l.daemon(ctx)
	if err != nil {
		return nil, err
	}
	defer d.stop()
	look := func(after time.Duration) (ours, peer float64, err error) {
		if err := sleep(ctx, after); err != nil {
			return 0, 0, err
		}
		text, err := output(exec.CommandContext(ctx, "nvidia-smi", "--id=0", "--query-gpu=power.draw", "--format=csv,noheader,nounits"))
		peer, unparsed := strconv.ParseFloat(text, 64)
		ours, unread := d.value(ctx, "rdcd_gpu_power_max_watts")
		return ours, peer, errors.Join(err, unparsed, unread)
	}
	ours, peer, err := look(settleTime)
	if err = errors.Join(err, sleep(ctx, halfway)); err != nil {
		return nil, err
	}
	if _, err := j.run("compute", 200*time.Millisecond); err != nil {
		return nil, err
	}
	oursAfter, peerAfter, err := look(halfway)
	return []row{{
		work: "200 ms burst between scrapes", ours: fmt.Sprintf("%.0f W, then %.0f W", ours, oursAfter),
		peer: fmt.Sprintf("%.0f W, then %.0f W", peer, peerAfter), goal: "visible", verdict: verdict(oursAfter > 1.5*ours),
	}}, err
}
