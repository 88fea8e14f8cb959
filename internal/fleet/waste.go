package fleet

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/prometheus/common/model"
)

// Waste is what each group of workloads held, left idle and consumed.
type Waste struct {
	Span
	By          string       `json:"by"`
	Groups      []Group      `json:"groups"`
	Total       Usage        `json:"total"`
	SilentNodes []SilentNode `json:"silent_nodes,omitempty"`
	// CoveredSeconds is the part of the span for which Prometheus has data from any node.
	CoveredSeconds float64  `json:"covered_seconds"`
	Notes          []string `json:"notes,omitempty"`
	Simulated      bool     `json:"simulated,omitempty"`
}

// Group is the workloads that have one value of a label. Name is empty for those that lack it.
type Group struct {
	Name string `json:"name"`
	Usage
}

// grouping is the labels to sum by, and how they name a group.
type grouping struct {
	labels string
	name   func(model.Metric) string
}

func parseGrouping(by string) (grouping, error) {
	switch {
	case by == "workload":
		return grouping{"namespace, pod, job_id, user", workloadOf}, nil
	case by == "node":
		return grouping{"instance", nodeOf}, nil
	case by == "" || isFinerThanWorkload(by):
		return grouping{}, fmt.Errorf("--by takes workload, user, namespace, account, node or the key of a pod label, and not %q", by)
	}
	name := regexp.MustCompile(`\W`).ReplaceAllString(by, "_")
	labels := model.LabelNames{model.LabelName("label_" + name)}
	if model.LegacyValidation.IsValidLabelName(name) {
		labels = slices.Insert(labels, 0, model.LabelName(name))
	}
	return grouping{labels.String(), func(m model.Metric) string {
		return cmp.Or(label(m, labels[0]), label(m, labels[len(labels)-1]))
	}}, nil
}

// wasteResults are the answers about one part of the span.
type wasteResults struct {
	gains           [len(counters)]model.Vector
	silent, covered model.Vector
}

// Waste adds up the workloads' counters. It reads the recording rules' results
// where there are some, and the counters themselves for the rest of the span.
func (p *Prometheus) Waste(ctx context.Context, s Selection, span Span, by string) (*Waste, error) {
	group, err := parseGrouping(by)
	if err != nil {
		return nil, err
	}
	plan, err := p.planSpan(ctx, s, span)
	if err != nil {
		return nil, err
	}
	results := make([]wasteResults, 1+len(plan.raw))
	total := "sum by (simulated, " + group.labels + ") (%s)"
	b := p.newBatch(ctx)
	if recorded := plan.recorded; plan.recordedTime > 0 {
		overSpan := func(series string) string { return "sum_over_time(" + series + "[" + recorded.promQL() + "])" }
		for i, c := range counters {
			b.query(&results[0].gains[i], fmt.Sprintf(total, overSpan(s.workload(c.rule))), recorded.Until)
		}
		b.query(&results[0].silent, s.ofRDCDIfNarrowed(overSpan(silenceRule), span.length()), recorded.Until)
	}
	for n, part := range plan.raw {
		r := &results[1+n]
		for i, c := range counters {
			b.query(&r.gains[i], fmt.Sprintf(total, gain(s.workload(c.metric), part.length())), part.Until)
		}
		step := part.step(300)
		b.query(&r.silent, s.silence(part.length(), step), part.Until)
		b.query(&r.covered, fmt.Sprintf("%g * count_over_time(group(rdcd_build_info)[%s:%s])", step.Seconds(), part.promQL(), duration(step)), part.Until)
	}
	if err := b.Wait(); err != nil {
		return nil, err
	}
	w := &Waste{Span: span, By: by, Groups: []Group{}, CoveredSeconds: plan.recordedTime.Seconds()}
	w.addUp(results, group)
	w.Notes = slices.Concat(w.gapNotes(), silenceNotes(w.SilentNodes), plan.notes, p.warningNotes())
	return w, nil
}

// ofRDCDIfNarrowed applies a selection of nodes to a rule's results, which lack the labels of --labels.
func (s Selection) ofRDCDIfNarrowed(expression string, span time.Duration) string {
	if len(s.nodes) == 0 {
		return expression
	}
	return s.ofRDCD(expression, span)
}

func (w *Waste) addUp(results []wasteResults, group grouping) {
	groups := map[string]Usage{}
	var silent model.Vector
	for _, r := range results {
		silent = append(silent, r.silent...)
		for _, s := range r.covered {
			w.CoveredSeconds += float64(s.Value)
		}
		for i, c := range counters {
			w.Simulated = w.Simulated || isSimulated(r.gains[i])
			for _, s := range r.gains[i] {
				name := group.name(s.Metric)
				usage := groups[name]
				usage.add(c.usage(float64(s.Value)))
				groups[name] = usage
			}
		}
	}
	w.CoveredSeconds = min(w.CoveredSeconds, w.length().Seconds())
	w.SilentNodes = silentNodes(silent)
	for name, usage := range groups {
		if usage.HeldSeconds > 0 {
			w.Groups = append(w.Groups, Group{name, usage})
		}
	}
	idle := func(g Group) float64 { return *cmp.Or(g.IdleSeconds, new(0.0)) }
	slices.SortFunc(w.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(idle(b), idle(a)), cmp.Compare(b.HeldSeconds, a.HeldSeconds), cmp.Compare(a.Name, b.Name))
	})
	for _, g := range w.Groups {
		w.Total.add(g.Usage)
	}
}

func (w *Waste) gapNotes() (notes []string) {
	covered := time.Duration(w.CoveredSeconds) * time.Second
	switch missing := w.length() - covered; {
	case covered == 0 && len(w.Groups) == 0:
		notes = append(notes, "Prometheus has no series of rdcd for this time.")
	case covered == 0: // the data fell between two steps of the query that measures it
		notes = append(notes, fmt.Sprintf("Prometheus has data for only a few minutes of these %s.", duration(w.length().Round(time.Second))))
	case missing > max(w.length()/100, 2*time.Second):
		notes = append(notes, fmt.Sprintf("Prometheus has data for only about %s of these %s; it may keep less, or have been down.",
			duration(covered), duration(w.length().Round(time.Second))))
	}
	if len(w.Groups) == 1 && w.Groups[0].Name == "" {
		notes = append(notes, fmt.Sprintf("No workload has the label %s. The daemons export a pod's label with --pod-labels, and the account with --account-label.", w.By))
	}
	return notes
}
