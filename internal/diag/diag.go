// Package diag tests GPUs on an operator's request. It decides which may be tested, has
// a worker run the kernels, judges the speeds, and keeps each GPU's results.
package diag

import (
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

const (
	// QuickLoad is how long the load test lasts unless a duration is given.
	QuickLoad = 3 * time.Second
	// maxLoad is the longest burn-in.
	maxLoad = 24 * time.Hour
)

// Request says what to test, and how.
type Request struct {
	GPUs []device.Slot
	// Named is set if the operator chose each GPU. Only then is one tested that a
	// scheduler has allocated, and whose job may be about to use it.
	Named bool
	// Load is how long the load test lasts. Zero means QuickLoad.
	Load time.Duration
	// Force tests a GPU that has processes. Its speeds are then neither judged nor kept.
	Force bool
	// ForgetSpeeds drops the speeds that were saved for these GPUs.
	ForgetSpeeds bool
	// Thresholds replace the runner's, by name.
	Thresholds map[string]string
}

// Result is what one run found on one GPU. It is stored: its JSON names, and those of
// Test and Figure, are part of the state's format.
type Result struct {
	GPU   device.Address `json:"-"`
	Name  string         `json:"name"`
	Time  time.Time      `json:"time"`
	Tests []Test         `json:"tests"`
	// Shared is set if other processes may have used the GPU meanwhile.
	Shared bool `json:"shared,omitempty"`
}

// Test is the verdict of one test.
type Test struct {
	Name    source.TestName `json:"name"`
	Outcome source.Outcome  `json:"outcome"`
	Detail  string          `json:"detail,omitempty"`
	Figures []Figure        `json:"figures,omitempty"`
}

// Power names the figure of the load's power, in watts. The others are named by their speed.
const Power = "power"

// Figure is a measurement, beside what was expected of it.
type Figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	// Expected comes from Basis, and Least is the share of it that passes. Either may be 0, for none.
	Expected float64 `json:"expected,omitempty"`
	Least    float64 `json:"least,omitempty"`
	Basis    Basis   `json:"basis,omitempty"`
}

// Unit returns the symbol of the figure's unit.
func (f Figure) Unit() string {
	switch f.Name {
	case Power:
		return "W"
	case string(source.MatrixRate):
		return "FLOP/s"
	default:
		return "B/s"
	}
}

// Basis is what a figure is compared with.
type Basis string

// The bases.
const (
	// Attributes are the device's memory bus, its PCIe link and its power cap.
	Attributes Basis = "attributes"
	// SameModel is the median of the node's other GPUs of the same model.
	SameModel Basis = "same_model"
	// Earlier is the best of this GPU's saved results.
	Earlier Basis = "earlier"
)

// Outcome is a failure if any test failed, and a pass only if all passed.
func (r *Result) Outcome() source.Outcome {
	for _, outcome := range []source.Outcome{source.TestFailed, source.Untested} {
		if slices.ContainsFunc(r.Tests, func(t Test) bool { return t.Outcome == outcome }) {
			return outcome
		}
	}
	return source.Passed
}

// Test returns the test of a name. Every result has them all.
func (r *Result) Test(name source.TestName) *Test {
	return &r.Tests[slices.Index(source.TestNames, name)]
}

// fail makes a test fail, for one more reason if it has failed already.
func (t *Test) fail(reason string) {
	if t.Outcome == source.TestFailed {
		reason = t.Detail + "; " + reason
	}
	t.Outcome = source.TestFailed
	t.Detail = reason
}

// untested is the result for a GPU on which no test could run.
func untested(gpu device.Slot, reason string) *Result {
	r := &Result{GPU: gpu.PCI, Name: gpu.Name, Time: time.Now()}
	for _, name := range source.TestNames {
		r.Tests = append(r.Tests, Test{Name: name, Outcome: source.Untested, Detail: reason})
	}
	return r
}
