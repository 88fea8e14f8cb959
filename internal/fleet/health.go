package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
)

// The verdicts, and the status of a fault that has been accepted.
const (
	Fail         = "fail"
	Warn         = "warn"
	Unknown      = "unknown"
	Acknowledged = "acknowledged"
	Pass         = "pass"
)

// rank puts the gravest status first.
func rank(status string) int {
	return slices.Index([]string{Fail, Warn, Unknown, Acknowledged, Pass}, status)
}

// Health is what is wrong in the fleet at one time.
type Health struct {
	Time   time.Time `json:"time"`
	Status string    `json:"status"`
	// Nodes and GPUs count each verdict. A silent node is unknown, and its GPUs are not counted.
	Nodes     map[string]int `json:"nodes"`
	GPUs      map[string]int `json:"gpus"`
	Problems  []Problem      `json:"problems"`
	Notes     []string       `json:"notes,omitempty"`
	Simulated bool           `json:"simulated,omitempty"`
}

// Problem is a health rule that holds for a node, GPU or NIC, or the lack of a verdict.
type Problem struct {
	Status string `json:"status"`
	Node   string `json:"node"`
	// Kind is node, gpu or nic. Device is the GPU's index or the ports that are down.
	Kind   string `json:"kind"`
	Device string `json:"device,omitempty"`
	PCI    string `json:"pci,omitempty"`
	// Rule is a health rule, silent or no_verdict.
	Rule string `json:"rule"`
	// LastSeen is when a silent node last answered.
	LastSeen time.Time `json:"last_seen,omitzero"`
	// Workloads are those of the GPU, or else of the node. A silent node's are from when it last answered.
	Workloads []string `json:"workloads,omitempty"`
}

const (
	ruleSilent    = "silent"
	ruleNoVerdict = "no_verdict"
)

func newProblem(kind string, m model.Metric) Problem {
	p := Problem{Status: cmp.Or(label(m, "severity"), Unknown), Node: nodeOf(m), Kind: kind, PCI: label(m, "pci"), Rule: cmp.Or(label(m, "rule"), ruleNoVerdict)}
	if kind == "gpu" {
		p.Device = label(m, "gpu")
	}
	// A NIC's faults are its node's.
	if label(m, "component") == "network" {
		p.Kind = "nic"
	}
	if label(m, "acknowledged") == "true" {
		p.Status = Acknowledged
	}
	return p
}

func newProblems(kind string, v model.Vector) []Problem {
	problems := make([]Problem, len(v))
	for i, s := range v {
		problems[i] = newProblem(kind, s.Metric)
	}
	return problems
}

// sortProblems puts the gravest first, and drops repeats.
func sortProblems(problems []Problem) []Problem {
	compare := func(a, b Problem) int {
		return cmp.Or(cmp.Compare(rank(a.Status), rank(b.Status)), cmp.Compare(a.Node, b.Node), cmp.Compare(a.PCI, b.PCI),
			cmp.Compare(a.Device, b.Device), cmp.Compare(a.Rule, b.Rule))
	}
	slices.SortFunc(problems, compare)
	return slices.CompactFunc(problems, func(a, b Problem) bool { return compare(a, b) == 0 })
}

// faults returns the selector of the warnings and failures of each gpu or node.
func (s Selection) faults(kind string) string {
	return s.node("rdcd_"+kind+"_fault", `severity!="note"`)
}

// Health lists the problems that the nodes reported in their last scrapes before a time.
func (p *Prometheus) Health(ctx context.Context, s Selection, at time.Time) (*Health, error) {
	if len(s.workloads) > 0 {
		return nil, errors.New("--select: health is chosen by the labels of nodes, and not by those of workloads")
	}
	var nodes, gpus, gpuFaults, nodeFaults, portsDown, unknownGPUs, unjudged, silent, gone model.Vector
	b := p.newBatch(ctx)
	b.query(&nodes, s.node("rdcd_node_health")+" == 1", at)
	b.query(&gpus, "sum by (status) ("+s.node("rdcd_gpu_health")+")", at)
	b.query(&gpuFaults, s.faults("gpu"), at)
	b.query(&portsDown, s.node("rdcd_nic_up")+" == 0", at)
	b.query(&nodeFaults, s.faults("node"), at)
	b.query(&unknownGPUs, s.node("rdcd_gpu_health", `status="unknown"`)+" == 1", at)
	// A node with no GPU to blame is listed itself, as is a daemon too old to give verdicts.
	b.query(&unjudged, s.node("rdcd_build_info")+` unless on (instance) rdcd_node_health{status!="unknown"} == 1`+
		` unless on (instance) rdcd_gpu_health{status="unknown"} == 1`, at)
	b.query(&silent, s.ofRDCD("up == 0", nodeMemory), at)
	b.query(&gone, "last_over_time("+s.node("rdcd_build_info")+"[1h]) unless on (instance) (up or rdcd_build_info)", at)
	if err := b.Wait(); err != nil {
		return nil, err
	}
	if len(nodes)+len(unjudged)+len(silent) == 0 {
		return nil, fmt.Errorf("%s has no current series of rdcd; check that it scrapes the nodes, and any --select", p.address)
	}
	h := &Health{Time: at, Status: Pass, Nodes: map[string]int{}, GPUs: map[string]int{}, Problems: []Problem{}, Simulated: isSimulated(nodes)}
	h.count(slices.Concat(nodes, unjudged, silent), gpus)
	for _, problem := range newProblems("node", silent) {
		problem.Rule = ruleSilent
		h.Problems = append(h.Problems, problem)
	}
	h.Problems = sortProblems(append(h.Problems, slices.Concat(newProblems("gpu", gpuFaults),
		newProblems("node", nodeFaults), newProblems("gpu", unknownGPUs), newProblems("node", unjudged))...))
	h.namePorts(portsDown)
	if err := p.addWorkloads(ctx, s, h, distinct(silent, nodeOf)); err != nil {
		return nil, err
	}
	if len(gone) > 0 {
		h.Notes = append(h.Notes, "Prometheus stopped scraping these nodes within the last hour, so they are not judged: "+Abridge(distinct(gone, nodeOf))+".")
	}
	h.Notes = append(h.Notes, p.warningNotes()...)
	return h, nil
}

// count takes a node's last series in nodes for its verdict.
func (h *Health) count(nodes, gpus model.Vector) {
	verdicts := map[string]string{}
	for _, s := range nodes {
		verdicts[nodeOf(s.Metric)] = cmp.Or(label(s.Metric, "status"), Unknown)
	}
	for _, status := range verdicts {
		h.Nodes[status]++
		if rank(status) < rank(h.Status) {
			h.Status = status
		}
	}
	for _, s := range gpus {
		if s.Value > 0 {
			h.GPUs[label(s.Metric, "status")] = int(s.Value)
		}
	}
}

func (h *Health) namePorts(down model.Vector) {
	for i := range h.Problems {
		if problem := &h.Problems[i]; problem.Rule == "nic_down" {
			onNode := slices.DeleteFunc(slices.Clone(down), func(s *model.Sample) bool { return nodeOf(s.Metric) != problem.Node })
			ports := distinct(onNode, func(m model.Metric) string { return label(m, "nic") + "/" + label(m, "port") })
			problem.Device = strings.Join(ports, ",")
		}
	}
}

// addWorkloads finds who runs where the problems are.
func (p *Prometheus) addWorkloads(ctx context.Context, s Selection, h *Health, silent []string) error {
	lastSeen := map[string]time.Time{}
	if len(silent) > 0 {
		history, err := p.samples(ctx, s.on(silent...).node("rdcd_build_info"), Span{h.Time.Add(-nodeMemory), h.Time})
		if err != nil {
			return err
		}
		for _, series := range history {
			if last := series.Values[len(series.Values)-1].Timestamp.Time(); last.After(lastSeen[nodeOf(series.Metric)]) {
				lastSeen[nodeOf(series.Metric)] = last
			}
		}
	}
	nodesAt := map[time.Time][]string{}
	for _, problem := range h.Problems {
		at := cmp.Or(lastSeen[problem.Node], h.Time)
		nodesAt[at] = append(nodesAt[at], problem.Node)
	}
	b := p.newBatch(ctx)
	var results []*model.Vector
	for at, nodes := range nodesAt {
		result := new(model.Vector)
		results = append(results, result)
		b.query(result, s.on(nodes...).node("rdcd_gpu_workload_info"), at)
	}
	if err := b.Wait(); err != nil {
		return err
	}
	byNode := map[string]model.Vector{}
	for _, result := range results {
		for _, use := range *result {
			byNode[nodeOf(use.Metric)] = append(byNode[nodeOf(use.Metric)], use)
		}
	}
	for i := range h.Problems {
		problem := &h.Problems[i]
		problem.LastSeen = lastSeen[problem.Node]
		uses := slices.DeleteFunc(slices.Clone(byNode[problem.Node]), func(use *model.Sample) bool {
			return problem.Kind == "gpu" && label(use.Metric, "pci") != problem.PCI
		})
		problem.Workloads = distinct(uses, workloadOf)
	}
	return nil
}
