package diag

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/state"
)

// record is what is kept of one GPU's tests, under its address.
type record struct {
	// UUID shows when another board has taken the address.
	UUID   string `json:"uuid,omitempty"`
	Latest Result `json:"latest"`
	// Failure stands until a pass.
	Failure *Failure `json:"failure,omitempty"`
	// Passed has the speeds of the last pass, and Best the highest of all passes at PowerCap.
	Passed   map[source.SpeedName]float64 `json:"passed,omitempty"`
	Best     map[source.SpeedName]float64 `json:"best,omitempty"`
	PowerCap float64                      `json:"power_cap_watts,omitempty"`
}

// Failure is a GPU's last failed run.
type Failure struct {
	Time     time.Time `json:"time"`
	Evidence string    `json:"evidence"`
}

var recordTable = state.Table[record]{Name: "test_results"}

func loadRecords(store *state.Store) (map[device.Address]record, error) {
	stored, err := recordTable.All(store)
	records := map[device.Address]record{}
	for key, r := range stored {
		address, parseErr := device.ParseAddress(key)
		if parseErr != nil {
			err = errors.Join(err, parseErr)
			continue
		}
		r.Latest.GPU = address
		records[address] = r
	}
	return records, err
}

// recordOf returns nothing for a board that has replaced the tested one. The caller holds the lock.
func (r *Runner) recordOf(gpu *device.Slot) (_ record, found bool) {
	kept, found := r.records[gpu.PCI]
	if !found || kept.UUID != "" && gpu.UUID != "" && kept.UUID != gpu.UUID {
		return record{}, false
	}
	return kept, true
}

// Latest returns a GPU's last run in which a test ran.
func (r *Runner) Latest(gpu *device.Slot) (_ Result, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept, found := r.recordOf(gpu)
	return kept.Latest, found
}

// Failure returns the failure that no pass has followed, or nil.
func (r *Runner) Failure(gpu *device.Slot) *Failure {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept, _ := r.recordOf(gpu)
	return kept.Failure
}

// conclude judges the speeds of a run, and keeps its results.
func (r *Runner) conclude(subjects []*subject, thresholds Thresholds, forgetSpeeds bool) {
	r.writing.Lock()
	defer r.writing.Unlock()
	c := r.newComparison(subjects, thresholds)
	for _, s := range subjects {
		if forgetSpeeds && s.wasTested() {
			kept := c.saved[s.PCI]
			kept.Best = nil
			kept.Passed = nil
			c.saved[s.PCI] = kept
		}
	}
	changed := map[device.Address]record{}
	for _, s := range subjects {
		c.judge(s)
		if s.wasTested() {
			changed[s.PCI] = c.saved[s.PCI].updatedBy(s, c)
			r.opts.Log.Info("GPU tested", zap.Stringer("pci", s.PCI), zap.String("outcome", string(s.result.Outcome())))
		}
	}
	if len(changed) == 0 {
		return
	}
	r.mu.Lock()
	maps.Copy(r.records, changed)
	r.mu.Unlock()
	err := r.opts.Store.Update(func(tx *state.Tx) error {
		for gpu, kept := range changed {
			recordTable.Put(tx, gpu.String(), kept)
		}
		return nil
	})
	if err != nil {
		r.opts.Log.Error("the test results will not survive a restart", zap.Error(err))
	}
}

func (r *Runner) newComparison(subjects []*subject, thresholds Thresholds) *comparison {
	c := &comparison{thresholds: thresholds, subjects: subjects, saved: map[device.Address]record{}, wholeNode: true}
	gpus := r.opts.Engine.Devices()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, gpu := range gpus {
		if gpu.IsPartition() {
			continue
		}
		c.saved[gpu.PCI], _ = r.recordOf(&gpu)
		tookPart := slices.ContainsFunc(subjects, func(s *subject) bool { return s.PCI == gpu.PCI && s.speeds[source.MemoryBandwidth] > 0 })
		c.wholeNode = c.wholeNode && tookPart
	}
	return c
}

func (s *subject) wasTested() bool {
	return slices.ContainsFunc(s.result.Tests, func(t Test) bool { return t.Outcome != source.Untested })
}

// updatedBy returns the record as a run leaves it. A pass beside other processes says
// nothing of speed, and so ends no failure.
func (r record) updatedBy(s *subject, c *comparison) record {
	r.UUID = s.UUID
	r.Latest = *s.result
	switch outcome := s.result.Outcome(); {
	case outcome == source.TestFailed:
		r.Failure = &Failure{Time: s.result.Time, Evidence: evidence(s.result)}
	case outcome == source.Passed && !s.shared:
		r.Failure = nil
		if r.PowerCap != s.limits.powerCap {
			r.Best = nil
		}
		r.PowerCap = s.limits.powerCap
		// Copies, since the run's other GPUs are still compared with the old ones. Unlike
		// maps.Clone, these are never nil.
		r.Passed = maps.Collect(maps.All(r.Passed))
		r.Best = maps.Collect(maps.All(r.Best))
		for name, speed := range s.speeds {
			if c.isRepeatable(name) {
				r.Passed[name] = speed
				r.Best[name] = max(r.Best[name], speed)
			}
		}
	}
	return r
}

func evidence(r *Result) string {
	var parts []string
	for _, t := range r.Tests {
		if t.Outcome == source.TestFailed {
			parts = append(parts, fmt.Sprintf("the %s test failed: %s", t.Name, t.Detail))
		}
	}
	return strings.Join(parts, "; ")
}
