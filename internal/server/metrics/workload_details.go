package metrics

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/rdcd/rdcd/internal/workload"
)

const maxPodLabels = 16

// DetailOptions choose the labels that workload series have besides the workload's own.
type DetailOptions struct {
	PodUID  bool
	Account bool
	// PodLabels are the keys of pod labels.
	PodLabels []string
}

var notInLabelName = regexp.MustCompile(`[^a-zA-Z0-9_]`)

// nameDetails names the pod labels as kube-state-metrics does.
func (p *plan) nameDetails() error {
	keys := p.opts.Details.PodLabels
	if len(keys) > maxPodLabels {
		return fmt.Errorf("pod-labels: there are %d, and %d is the most", len(keys), maxPodLabels)
	}
	for _, key := range keys {
		name := "label_" + notInLabelName.ReplaceAllString(key, "_")
		if at := slices.Index(p.podLabelNames, name); at >= 0 {
			return fmt.Errorf("pod-labels: %q and %q would both be the label %s; drop one of them", keys[at], key, name)
		}
		p.podLabelNames = append(p.podLabelNames, name)
	}
	return nil
}

func (p *plan) detailLabelNames() []string {
	names := slices.Clone(p.podLabelNames)
	if p.opts.Details.PodUID {
		names = append(names, "pod_uid")
	}
	if p.opts.Details.Account {
		names = append(names, "account")
	}
	return names
}

// useLabels returns the labels of one workload's series.
func (p *plan) useLabels(l *labels, w workload.Workload, d workload.Details) *labels {
	l = workloadLabels(l, w)
	if p.opts.Details.PodUID {
		l = l.with("pod_uid", d.PodUID)
	}
	if p.opts.Details.Account {
		l = l.with("account", d.Account)
	}
	for i, key := range p.opts.Details.PodLabels {
		l = l.with(p.podLabelNames[i], d.Labels[key])
	}
	return l
}
