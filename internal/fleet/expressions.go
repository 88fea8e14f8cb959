package fleet

import (
	"fmt"
	"time"

	"github.com/prometheus/common/model"
)

const (
	// scrapeMargin is longer than any scrape interval that Prometheus supports well.
	scrapeMargin = 5 * time.Minute
	// nodeMemory is how long a target that stops answering is known to be rdcd.
	nodeMemory = 6 * time.Hour
)

// Usage is what a workload had of its devices. A figure that was never read is nil.
type Usage struct {
	HeldSeconds  float64  `json:"held_gpu_seconds"`
	IdleSeconds  *float64 `json:"idle_gpu_seconds,omitempty"`
	EnergyJoules *float64 `json:"attributed_energy_joules,omitempty"`
}

func (u *Usage) add(other Usage) {
	u.HeldSeconds += other.HeldSeconds
	u.IdleSeconds = sum(u.IdleSeconds, other.IdleSeconds)
	u.EnergyJoules = sum(u.EnergyJoules, other.EnergyJoules)
}

func sum(a, b *float64) *float64 {
	if a == nil {
		return b
	}
	if b == nil {
		return a
	}
	return new(*a + *b)
}

// counter is one figure of Usage, with the rule in deploy/prometheus/fleet.yaml that records its gain.
type counter struct {
	metric, rule string
	usage        func(float64) Usage
}

var counters = [...]counter{
	{"rdcd_gpu_workload_held_seconds_total", "rdcd:workload_held_seconds:gain", func(v float64) Usage { return Usage{HeldSeconds: v} }},
	{"rdcd_gpu_workload_idle_seconds_total", "rdcd:workload_idle_seconds:gain", func(v float64) Usage { return Usage{IdleSeconds: &v} }},
	{"rdcd_gpu_workload_energy_joules_total", "rdcd:workload_energy_joules:gain", func(v float64) Usage { return Usage{EnergyJoules: &v} }},
}

// gain gives what each counter gained in the last stretch of time.
//
// increase() extrapolates past the end of a series, which overcharges a short job by
// several percent. So a counter that was not reset is its last value less the one before
// the stretch, or less its first. Adjacent stretches then add up exactly.
func gain(series string, stretch time.Duration) string {
	return fmt.Sprintf("(max_over_time(%[1]s[%[2]s]) - (last_over_time(%[1]s[%[3]s] offset %[2]s) or min_over_time(%[1]s[%[2]s]))"+
		" unless resets(%[1]s[%[4]s]) > 0) or increase(%[1]s[%[2]s])",
		series, duration(stretch), duration(scrapeMargin), duration(stretch+scrapeMargin))
}

// ofRDCD keeps those series of an expression over up whose targets are rdcd. They are
// the targets that have answered as rdcd, and all of a scrape job in which only rdcd answers.
func (s Selection) ofRDCD(expression string, memory time.Duration) string {
	return fmt.Sprintf("(%[1]s) and on (job, instance) (last_over_time(%[2]s[%[3]s])"+
		" or (%[4]s and on (job) rdcd_build_info unless on (job) (up == 1 unless on (job, instance) rdcd_build_info)))",
		expression, s.node("rdcd_build_info"), duration(memory), s.node("up"))
}

// silence gives the seconds for which each node's scrapes failed in the last stretch of time, to the nearest step.
func (s Selection) silence(stretch, step time.Duration) string {
	failed := fmt.Sprintf("%g * count_over_time((up == 0)[%s:%s])", step.Seconds(), duration(stretch), duration(step))
	return s.ofRDCD(failed, stretch+nodeMemory)
}

// SilentNode is a node whose scrapes failed for some time.
type SilentNode struct {
	Node    string  `json:"node"`
	Seconds float64 `json:"seconds"`
}

// silentNodes adds up the results of silence.
func silentNodes(results model.Vector) (nodes []SilentNode) {
	seconds := map[string]float64{}
	for _, s := range results {
		seconds[nodeOf(s.Metric)] += float64(s.Value)
	}
	for _, node := range distinct(results, nodeOf) {
		nodes = append(nodes, SilentNode{node, seconds[node]})
	}
	return nodes
}

func silenceNotes(nodes []SilentNode) []string {
	if len(nodes) == 0 {
		return nil
	}
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = fmt.Sprintf("%s (about %s)", n.Node, duration(time.Duration(n.Seconds)*time.Second))
	}
	return []string{"Use may be missing for the time in which these nodes could not be scraped: " + Abridge(names) + "."}
}
