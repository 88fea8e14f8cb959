package job

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/state"
)

func TestMain(m *testing.M) {
	state.RunCheckIfChild()
	m.Run()
}

func TestAnEarlierReleasesEndedJobMovesToTheArchiveWhole(t *testing.T) {
	onNode(t, func(n *node) {
		var job Job
		if err := json.Unmarshal([]byte(releasedRecord()), &job); err != nil {
			n.t.Fatal(err)
		}
		dir := n.t.TempDir()
		n.restartWith(Options{}, dir)
		if err := n.commit(map[string]Job{job.ID: job}, func() {}); err != nil {
			n.t.Fatal(err)
		}
		n.restartWith(Options{}, dir)
		pass(2 * archiveDelay.Seconds())
		left, _ := jobTable.All(n.store)
		if again, _ := json.Marshal(n.must(n.Get(job.ID))); string(again) != releasedRecord() || len(left) > 0 {
			n.t.Errorf("got %s, with %d left in the table", again, len(left))
		}
	})
}

func TestNoJobIsDroppedWhileTheArchiveIsPruned(t *testing.T) {
	onNode(t, func(n *node) {
		n.restartWith(Options{}, n.t.TempDir())
		const jobs = 2 * maxEndedPerUser
		user := Caller{new(uint32(1000))}
		n.history.writing.Lock()
		for i := range jobs {
			n.must(n.Start(n.t.Context(), user, Request{ID: fmt.Sprint(i), Devices: []device.Key{gpu(1)}}))
			n.must(n.Stop(n.t.Context(), user, fmt.Sprint(i)))
		}
		pass(checkpointInterval.Seconds())
		n.history.writing.Unlock()
		pass(2 * archiveDelay.Seconds())
		if kept := len(n.list(Filter{})); kept != jobs {
			n.t.Errorf("%d of %d jobs are kept", kept, jobs)
		}
	})
}

func TestAFullArchiveSaysWhichSettingsToChange(t *testing.T) {
	onNode(t, func(n *node) {
		n.restartWith(Options{StorageBytes: 1}, n.t.TempDir())
		n.start("a", gpu(1))
		n.end("a")
		pass(2 * archiveDelay.Seconds())
		findings := n.engine.Limits().Findings()
		if len(findings) != 1 || findings[0].Fix != "raise --job-storage, or shorten --job-retention" {
			n.t.Errorf("the findings are %+v", findings)
		}
	})
}

// The time and the allocations of a start, with one look-up, must not grow with the history.
func BenchmarkStart(b *testing.B) {
	for _, jobs := range []int{1, 100_000} {
		dir := b.TempDir()
		store := state.Open(dir, nil)
		job := *judge(600, steady(1, 700, 0.2))
		var batch []state.Archived[Job]
		for i := range jobs {
			job.ID = fmt.Sprint("slurm/", i)
			job.Start = time.Now().Add(-time.Duration(i) * time.Minute)
			job.End = job.Start
			batch = append(batch, state.Archived[Job]{Record: job, Name: job.ID, Start: job.Start, End: job.End, Tag: automaticTag})
			if len(batch) < 1000 && i < jobs-1 {
				continue
			}
			if _, err := state.OpenArchive[Job](store, "jobs").Put(batch); err != nil {
				b.Fatal(err)
			}
			batch = batch[:0]
		}
		store.Close()
		b.Run(fmt.Sprint(jobs), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				store := state.Open(dir, nil)
				if _, err := New(Options{Store: store, Log: zap.NewNop()}).Get("slurm/0"); err != nil {
					b.Fatal(err)
				}
				store.Close()
			}
		})
		os.RemoveAll(dir)
	}
}
