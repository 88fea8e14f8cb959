package fleet

import (
	"fmt"
	"slices"
	"time"
)

// The thresholds are those of a node's own finding, which sees only that node's GPUs.
const (
	shortestJudged = time.Minute
	slowClock      = 0.85
	working        = 0.5
	alwaysBusy     = 0.9
	oftenWaiting   = 0.7
)

// Straggler is a GPU that a job's other GPUs had to wait for.
type Straggler struct {
	Node     string `json:"node"`
	GPU      string `json:"gpu"`
	PCI      string `json:"pci"`
	Evidence string `json:"evidence"`
}

// stragglers compares each GPU with the median of the job's working GPUs on all
// nodes, so a whole slow node stands out too. Clocks are compared within a model.
func (j *Job) stragglers() []Straggler {
	found := []Straggler{}
	clocks := map[string][]float64{}
	var loads []float64
	for _, n := range j.Nodes {
		for _, g := range n.GPUs {
			if g.isJudged() {
				clocks[g.Model] = append(clocks[g.Model], *g.Clock)
				loads = append(loads, *g.Utilization)
			}
		}
	}
	if len(loads) < 2 {
		return found
	}
	// Of two middle values, each rule takes the one that the sound GPUs have.
	slices.Sort(loads)
	usualLoad := loads[(len(loads)-1)/2]
	for _, ofModel := range clocks {
		slices.Sort(ofModel)
	}
	for _, n := range j.Nodes {
		for _, g := range n.GPUs {
			if !g.isJudged() {
				continue
			}
			usualClock := clocks[g.Model][len(clocks[g.Model])/2]
			if evidence := g.slowness(usualClock, usualLoad); evidence != "" {
				found = append(found, Straggler{n.Node, g.GPU, g.PCI, evidence})
			}
		}
	}
	return found
}

func (g *JobGPU) isJudged() bool {
	return g.Clock != nil && g.Utilization != nil && g.HeldSeconds >= shortestJudged.Seconds()
}

func (g *JobGPU) slowness(usualClock, usualLoad float64) string {
	switch {
	case *g.Clock < slowClock*usualClock && *g.Utilization >= working:
		return fmt.Sprintf("ran at %.0f MHz, and the others at %.0f", *g.Clock/1e6, usualClock/1e6)
	case *g.Utilization >= alwaysBusy && usualLoad <= oftenWaiting:
		return fmt.Sprintf("was %.0f %% busy, and the others %.0f %%", 100**g.Utilization, 100*usualLoad)
	default:
		return ""
	}
}
