package metrics

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/model"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// ownProfile names rdcd's own metrics among the profiles.
const ownProfile = "rdcd"

const (
	maxFixedLabels = 16
	maxLabelValue  = 256
)

// plan is the validated options, and what every scrape derives from them.
type plan struct {
	opts  Options
	fixed *labels
	spec  telemetry.Spec
	// column is each watched field's place among a device's readings.
	column  map[field.ID]int
	own     map[field.ID]*fieldMetric // nil without rdcd's own profile
	foreign []*profile
	page    page
	// podLabelNames has the label's name for each of the options' pod labels.
	podLabelNames []string
}

// Check returns the error that New would for these options.
func Check(opts Options) error {
	_, err := newPlan(opts)
	return err
}

func newPlan(opts Options) (*plan, error) {
	p := &plan{opts: opts, fixed: new(labels), column: map[field.ID]int{}, page: page{families: map[string]*dto.MetricFamily{}}}
	p.spec = telemetry.Spec{Interval: opts.Interval, Relaxed: true, Window: opts.Window}
	names := slices.Compact(slices.Sorted(slices.Values(opts.Profiles)))
	if len(names) == 0 {
		names = []string{ownProfile}
	}
	for _, name := range names {
		if err := p.addProfile(name); err != nil {
			return nil, err
		}
	}
	if err := p.nameDetails(); err != nil {
		return nil, err
	}
	return p, p.fixLabels()
}

func (p *plan) need(id field.ID) {
	if _, watched := p.column[id]; !watched {
		p.column[id] = len(p.spec.Fields)
		p.spec.Fields = append(p.spec.Fields, id)
	}
}

func (p *plan) addProfile(name string) error {
	if name == ownProfile {
		metrics, ids, err := describeFields(p.opts.Fields)
		for _, id := range ids {
			p.need(id)
		}
		p.own = metrics
		return err
	}
	build, ok := profiles[name]
	if !ok {
		return fmt.Errorf("name-profiles: there is no profile %q; choose from %s, %s", name, ownProfile, strings.Join(slices.Sorted(maps.Keys(profiles)), ", "))
	}
	added := build().prepare(name)
	for _, other := range p.foreign {
		if shared := added.sharedName(other); shared != "" {
			return fmt.Errorf("name-profiles: %s and %s both have a metric %s; choose one of them", other.name, name, shared)
		}
	}
	for _, r := range added.rules {
		// A profile alone must not watch a field that locks the profiler or is slow to read.
		f, ok := field.ByID(r.field)
		if ok && (slices.Contains(p.opts.Fields, f.ID) || !r.onRequest && f.Set != field.Profiler) {
			p.need(f.ID)
		}
	}
	p.foreign = append(p.foreign, added)
	return nil
}

func (p *plan) fixLabels() error {
	if len(p.opts.Labels) > maxFixedLabels {
		return fmt.Errorf("labels: there are %d, and %d is the most", len(p.opts.Labels), maxFixedLabels)
	}
	taken := p.labelNames()
	for _, name := range slices.Sorted(maps.Keys(p.opts.Labels)) {
		switch value := p.opts.Labels[name]; {
		case !model.LegacyValidation.IsValidLabelName(name) || strings.HasPrefix(name, "__"):
			return fmt.Errorf("labels: %q is no label name; use letters, digits and _, and start with a letter", name)
		case slices.Contains(taken, name):
			return fmt.Errorf("labels: %q is a label that rdcd sets itself; choose another name", name)
		case value == "" || len(value) > maxLabelValue || !model.LabelValue(value).IsValid():
			return fmt.Errorf("labels: %s needs a value of 1 to %d bytes of UTF-8", name, maxLabelValue)
		default:
			p.fixed = p.fixed.with(name, value)
		}
	}
	return nil
}

// ownLabels are those of rdcd's own series, the rows of fields aside.
var ownLabels = strings.Fields(`gpu pci partition simulated value source state kind code severity version goversion
	vendor name architecture uuid serial part_number vbios driver hive compute_partition memory_partition library path
	component status rule acknowledged namespace pod container job_id job_partition user utilization_method`)

func (p *plan) labelNames() []string {
	names := slices.Concat(ownLabels, p.detailLabelNames())
	for _, f := range field.All() {
		names = append(names, f.Row.Label)
	}
	for _, other := range p.foreign {
		names = append(names, other.labelNames()...)
	}
	return names
}
