// Package limit gives each caller a share of the daemon's resources (Quota, Turns), and
// reports the limits that were reached (Reporter). A report shows as a finding in
// `rdcd status`, in the metrics, and in one line of the log.
//
// A source puts Limit.Finding in its description for as long as the limit cuts
// something, which also works from a worker. Every other part calls Reporter.Reached.
package limit

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/source"
)

const (
	codePrefix = "limit_"
	// shownFor is how long a finding stays after its limit was last reached. A limit
	// is logged at most once in that time.
	shownFor = 10 * time.Minute
	// maxNames bounds the metric's labels, since a worker may send any name.
	maxNames  = 128
	otherName = "other"
)

// Limit is one of the daemon's limits. Declare it as a variable beside the number.
type Limit struct {
	// Name is a constant in snake case. It is a metric label, and is listed in docs/reference/limits.md.
	Name string
	// Fix says what an operator can do about it.
	Fix string
}

// Finding is for a source's description. The text says what is lost.
func (l Limit) Finding(text string) source.Finding {
	return source.Finding{Severity: source.Warning, Code: codePrefix + l.Name, Text: text, Fix: l.Fix}
}

// Count is how often a limit was reached.
type Count struct {
	Name  string
	Times uint64
}

// Reporter remembers the limits that were reached. Its methods are safe for concurrent
// use, never block and call nothing but the log. A nil Reporter discards its reports.
type Reporter struct {
	log *zap.Logger

	mu      sync.Mutex
	records map[string]*record // by name
}

type record struct {
	times   uint64
	finding source.Finding
	// reached is zero for a source's limit, whose finding the source itself keeps.
	reached time.Time
	logged  time.Time
}

// NewReporter returns a Reporter that logs to log.
func NewReporter(log *zap.Logger) *Reporter {
	return &Reporter{log: log, records: map[string]*record{}}
}

// Reached reports that l has just refused or cut something. The text says what, and for whom.
func (r *Reporter) Reached(l Limit, format string, args ...any) {
	if r == nil {
		return
	}
	finding := l.Finding(fmt.Sprintf(format, args...))
	r.mu.Lock()
	defer r.mu.Unlock()
	rec := r.count(l.Name, finding)
	rec.reached = time.Now()
}

// Observe counts and logs a source's finding that has just appeared, if it is about
// a limit. It reports whether it was.
func (r *Reporter) Observe(finding source.Finding) bool {
	name, isLimit := strings.CutPrefix(finding.Code, codePrefix)
	if r == nil || !isLimit {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count(name, finding)
	return true
}

func (r *Reporter) count(name string, finding source.Finding) *record {
	if r.records[name] == nil && len(r.records) >= maxNames {
		name = otherName
	}
	rec := r.records[name]
	if rec == nil {
		rec = new(record)
		r.records[name] = rec
	}
	rec.times++
	rec.finding = finding
	if time.Since(rec.logged) >= shownFor {
		rec.logged = time.Now()
		r.log.Warn("a limit was reached", zap.String("limit", name), zap.String("text", finding.Text),
			zap.String("fix", finding.Fix), zap.Uint64("times", rec.times))
	}
	return rec
}

// Findings has the latest report of each limit that was reached in the last ten minutes.
func (r *Reporter) Findings() (findings []source.Finding) {
	r.each(func(_ string, rec *record) {
		if time.Since(rec.reached) < shownFor {
			findings = append(findings, rec.finding)
		}
	})
	return findings
}

// Counts lists, by name, the limits that were ever reached.
func (r *Reporter) Counts() (counts []Count) {
	r.each(func(name string, rec *record) { counts = append(counts, Count{name, rec.times}) })
	return counts
}

func (r *Reporter) each(visit func(name string, rec *record)) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(r.records)) {
		visit(name, r.records[name])
	}
}
