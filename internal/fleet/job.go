package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"
)

// jobSteps is how many times over a job its GPUs' clocks and utilisation are compared.
const jobSteps = 30

// Job is a batch job or a set of pods, over all its nodes.
type Job struct {
	ID string `json:"id"`
	// Start and End are its first and last scrapes.
	Start     time.Time `json:"start"`
	End       time.Time `json:"end"`
	Running   bool      `json:"running"`
	Workloads []string  `json:"workloads"`
	Usage
	Nodes []JobNode `json:"nodes"`
	// Faults are those of its GPUs while it held them, and of its nodes and their NICs while it ran.
	Faults      []Problem    `json:"faults"`
	HeldBackBy  []Straggler  `json:"held_back_by"`
	SilentNodes []SilentNode `json:"silent_nodes,omitempty"`
	Notes       []string     `json:"notes,omitempty"`
	Simulated   bool         `json:"simulated,omitempty"`
}

// JobNode is a job's part of one node.
type JobNode struct {
	Node string `json:"node"`
	Usage
	// Findings are the kinds of those that the node made.
	Findings []string `json:"findings,omitempty"`
	GPUs     []JobGPU `json:"gpus"`
}

// JobGPU is a job's part of one GPU, with all its partitions.
type JobGPU struct {
	GPU   string `json:"gpu"`
	PCI   string `json:"pci"`
	Model string `json:"model,omitempty"`
	Usage
	// Utilization is the mean while one workload had all of it, and Clock the mean while it also worked.
	Utilization *float64 `json:"utilization_ratio,omitempty"`
	Clock       *float64 `json:"clock_hertz,omitempty"`
}

type gpuKey struct{ node, pci string }

func gpuOf(m model.Metric) gpuKey { return gpuKey{nodeOf(m), label(m, "pci")} }

// jobResults are the answers from which a Job is made.
type jobResults struct {
	gains                                [len(counters)]model.Vector
	models, utilization, clock, findings model.Vector
	gpuFaults, nodeFaults, silent        model.Vector
	running                              model.Vector
}

// Job reports on the part of a job that lies within a span.
func (p *Prometheus) Job(ctx context.Context, s Selection, span Span, id string) (*Job, error) {
	s, err := s.job(id)
	if err != nil {
		return nil, err
	}
	uses := s.workload("rdcd_gpu_workload_info")
	holders, err := p.query(ctx, "group by (instance, namespace, pod, job_id, simulated) (last_over_time("+uses+"["+span.promQL()+"]))", span.Until)
	if err != nil {
		return nil, err
	}
	if len(holders) == 0 {
		return nil, fmt.Errorf("%s has no GPU held by %s in that time; check the id, --since and any --select", p.address, id)
	}
	j := &Job{ID: id, Workloads: distinct(holders, workloadOf), Simulated: isSimulated(holders)}
	b := p.newBatch(ctx)
	b.Go(func() (err error) {
		j.Start, err = p.findEdge(b.ctx, uses, span, false)
		return err
	})
	b.Go(func() (err error) {
		j.End, err = p.findEdge(b.ctx, uses, span, true)
		return err
	})
	if err := b.Wait(); err != nil {
		return nil, err
	}
	r, err := p.queryJob(ctx, s, span, Span{j.Start.Add(-time.Second), j.End}, distinct(holders, nodeOf))
	if err != nil {
		return nil, err
	}
	j.Running = len(r.running) > 0
	j.addNodes(r)
	j.Faults = sortProblems(append([]Problem{}, slices.Concat(newProblems("gpu", r.gpuFaults), newProblems("node", r.nodeFaults))...))
	j.HeldBackBy = j.stragglers()
	j.SilentNodes = silentNodes(r.silent)
	j.Notes = slices.Concat(j.gapNotes(span, distinct(holders, nodeOf)), silenceNotes(j.SilentNodes), p.warningNotes())
	return j, nil
}

// findEdge returns the time of the first or last sample of some series, to the second.
// It narrows the span by steps, since the samples themselves may be millions.
func (p *Prometheus) findEdge(ctx context.Context, series string, span Span, last bool) (time.Time, error) {
	for span.length() > time.Second {
		step := span.step(20)
		found, err := p.querySteps(ctx, "group(last_over_time("+series+"["+duration(step)+"]))", span, step)
		if err != nil || len(found) == 0 {
			return span.Until, err
		}
		edge := found[0].Values[0]
		if last {
			edge = found[0].Values[len(found[0].Values)-1]
		}
		if since := edge.Timestamp.Time().Add(-step); since.After(span.Since) {
			span.Since = since
		}
		span.Until = edge.Timestamp.Time()
	}
	return span.Until, nil
}

func (p *Prometheus) queryJob(ctx context.Context, s Selection, asked, ran Span, nodes []string) (*jobResults, error) {
	r := new(jobResults)
	b := p.newBatch(ctx)
	uses := s.workload("rdcd_gpu_workload_info")
	onNodes := s.on(nodes...)
	during := func(series string) string { return "last_over_time(" + series + "[" + ran.promQL() + "])" }
	// The load of a GPU that is shared says little about the job.
	heldAlone := s.workload("rdcd_gpu_workload_share_ratio") + " == 1"
	mean := func(expression string) string {
		return fmt.Sprintf("avg by (instance, pci) (avg_over_time((%s and on (instance, pci) %s)[%s:%s]))", expression, heldAlone, ran.promQL(), duration(ran.step(jobSteps)))
	}
	utilization := onNodes.node("rdcd_gpu_utilization_mean_ratio", `partition=""`)
	b.query(&r.clock, mean(onNodes.node("rdcd_gpu_clock_hertz", `partition=""`)+" and on (instance, pci) "+utilization+" > 0.05"), ran.Until)
	b.query(&r.utilization, mean(utilization), ran.Until)
	for i, c := range counters {
		b.query(&r.gains[i], "sum by (instance, pci, gpu) ("+gain(s.workload(c.metric), asked.length())+")", asked.Until)
	}
	b.query(&r.models, "group by (instance, pci, name) ("+during(onNodes.node("rdcd_gpu_info", `partition=""`))+")", ran.Until)
	b.query(&r.findings, "group by (instance, kind) ("+during(s.workload("rdcd_workload_finding"))+")", ran.Until)
	b.query(&r.nodeFaults, during(onNodes.faults("node")), ran.Until)
	b.query(&r.running, "group("+uses+")", asked.Until)
	// A job whose nodes all died seems to end just before their silence.
	watched := Span{ran.Since, slices.MinFunc([]time.Time{ran.Until.Add(2 * time.Minute), asked.Until}, time.Time.Compare)}
	step := watched.step(100)
	b.query(&r.silent, fmt.Sprintf("%g * count_over_time((%s == 0)[%s:%s]) and on (job, instance) %s", step.Seconds(),
		Selection{}.on(nodes...).node("up"), watched.promQL(), duration(step), "last_over_time("+onNodes.node("rdcd_build_info")+"["+watched.promQL()+"])"), watched.Until)
	b.Go(func() (err error) {
		r.gpuFaults, err = p.faultsWhileHeld(b.ctx, s, ran, nodes)
		return err
	})
	return r, b.Wait()
}

// faultsWhileHeld returns the faults that a GPU had in a step in which the job held it.
func (p *Prometheus) faultsWhileHeld(ctx context.Context, s Selection, ran Span, nodes []string) (faults model.Vector, _ error) {
	faulty, err := p.query(ctx, "last_over_time("+s.on(nodes...).faults("gpu")+"["+ran.promQL()+"])", ran.Until)
	if err != nil || len(faulty) == 0 {
		return nil, err
	}
	s = s.on(distinct(faulty, nodeOf)...)
	step := ran.step(200)
	found, err := p.querySteps(ctx, fmt.Sprintf("last_over_time(%[1]s[%[3]s]) and on (instance, pci) last_over_time(%[2]s[%[3]s])",
		s.faults("gpu"), s.workload("rdcd_gpu_workload_info"), duration(step)), ran, step)
	for _, series := range found {
		faults = append(faults, &model.Sample{Metric: series.Metric})
	}
	return faults, err
}

func (j *Job) addNodes(r *jobResults) {
	gpus := map[gpuKey]*JobGPU{}
	for i, c := range counters {
		for _, s := range r.gains[i] {
			key := gpuOf(s.Metric)
			if gpus[key] == nil {
				gpus[key] = &JobGPU{GPU: label(s.Metric, "gpu"), PCI: key.pci}
			}
			gpus[key].add(c.usage(float64(s.Value)))
		}
	}
	fill := func(results model.Vector, set func(*JobGPU, *model.Sample)) {
		for _, s := range results {
			if gpu := gpus[gpuOf(s.Metric)]; gpu != nil {
				set(gpu, s)
			}
		}
	}
	fill(r.models, func(g *JobGPU, s *model.Sample) { g.Model = label(s.Metric, "name") })
	fill(r.utilization, func(g *JobGPU, s *model.Sample) { g.Utilization = new(float64(s.Value)) })
	fill(r.clock, func(g *JobGPU, s *model.Sample) { g.Clock = new(float64(s.Value)) })

	byNode := map[string][]JobGPU{}
	for key, gpu := range gpus {
		byNode[key.node] = append(byNode[key.node], *gpu)
	}
	findings := map[string][]string{}
	for _, s := range r.findings {
		findings[nodeOf(s.Metric)] = append(findings[nodeOf(s.Metric)], label(s.Metric, "kind"))
	}
	j.Nodes = []JobNode{}
	for _, name := range distinct(r.gains[0], nodeOf) {
		node := JobNode{Node: name, GPUs: byNode[name], Findings: findings[name]}
		slices.Sort(node.Findings)
		slices.SortFunc(node.GPUs, func(a, b JobGPU) int { return cmp.Compare(a.PCI, b.PCI) })
		for _, gpu := range node.GPUs {
			node.add(gpu.Usage)
		}
		j.add(node.Usage)
		j.Nodes = append(j.Nodes, node)
	}
}

func (j *Job) gapNotes(asked Span, nodes []string) (notes []string) {
	if j.Start.Sub(asked.Since) < scrapeMargin {
		notes = append(notes, "The job may have begun before --since, and only its use after that is counted.")
	}
	metered := map[string]bool{}
	for _, n := range j.Nodes {
		metered[n.Node] = n.EnergyJoules != nil
	}
	if unmetered := slices.DeleteFunc(nodes, func(node string) bool { return metered[node] }); len(unmetered) > 0 {
		notes = append(notes, "These nodes gave no energy for the job, so the total is too low: "+Abridge(unmetered)+".")
	}
	return notes
}
