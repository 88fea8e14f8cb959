package field

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The catalogue is filled while the package's variables are initialised, and
// never changes afterwards.
var (
	ordered []*Field
	ofNICs  []*Field
	byID    = map[ID]*Field{}
	byName  = map[string]*Field{}
)

// MetricPrefix starts the Prometheus name of every field of a GPU.
const MetricPrefix = "rdcd_gpu_"

// An option sets what most fields leave at its default.
type option func(*Field)

func extra(f *Field)        { f.Set = Extra }
func named(f *Field)        { f.Set = ByName }
func profiler(f *Field)     { f.Set = Profiler }
func float(f *Field)        { f.Type = Float }
func text(f *Field)         { f.Type = Text }
func perPartition(f *Field) { f.PerPartition = true }
func windowed(f *Field)     { f.Windowed = true }

func every(d time.Duration) option { return func(f *Field) { f.Interval = d } }

func row(label, value string) option { return func(f *Field) { f.Row = Row{label, value} } }

func gauge(id ID, name string, unit Unit, metric, help string, opts ...option) ID {
	return declare(Field{ID: id, Name: name, Kind: Gauge, Unit: unit, Metric: metric, Help: help}, opts)
}

func counter(id ID, name string, unit Unit, metric, help string, opts ...option) ID {
	return declare(Field{ID: id, Name: name, Kind: Counter, Unit: unit, Metric: metric, Help: help}, opts)
}

func constant(id ID, name string, unit Unit, metric, help string, opts ...option) ID {
	return declare(Field{ID: id, Name: name, Kind: Constant, Unit: unit, Metric: metric, Help: help}, opts)
}

func event(id ID, name, help string) ID {
	return declare(Field{ID: id, Name: name, Kind: Event, Type: Text, Set: ByName, Help: help}, nil)
}

// alias declares a second RDC id for the same quantity.
func alias(id ID, name string, of ID) ID {
	f := *byID[of]
	f.ID = id
	f.Name = name
	f.Set = max(f.Set, Extra)
	f.Metric = strings.TrimPrefix(f.Metric, MetricPrefix)
	return declare(f, nil)
}

func declare(f Field, opts []option) ID {
	for _, apply := range opts {
		apply(&f)
	}
	f.Profiler = strings.HasPrefix(f.Name, "RDC_FI_PROF_")
	if f.Metric != "" {
		f.Metric = MetricPrefix + f.Metric
	}
	if byID[f.ID] != nil || byName[f.Name] != nil {
		panic(fmt.Sprintf("field %d (%s) is declared twice", f.ID, f.Name))
	}
	byID[f.ID] = &f
	byName[f.Name] = &f
	at, _ := slices.BinarySearchFunc(ordered, f.ID, func(g *Field, id ID) int { return cmp.Compare(g.ID, id) })
	ordered = slices.Insert(ordered, at, &f)
	return f.ID
}

// nicField declares a field of an RDMA port. Only ByID and NIC find it, so that
// whatever lists or selects the fields of GPUs leaves it out.
func nicField(id ID, name string, kind Kind, unit Unit, metric, help string, interval time.Duration) ID {
	if byID[id] != nil {
		panic(fmt.Sprintf("field %d (%s) is declared twice", id, name))
	}
	f := &Field{ID: id, Name: "RDCD_FI_NIC_" + name, Kind: kind, Unit: unit, Set: ByName, Metric: "rdcd_nic_" + metric, Help: help, Interval: interval}
	byID[id] = f
	ofNICs = append(ofNICs, f)
	return id
}

func nicCount(id ID, name, help string) ID {
	return nicField(id, strings.ToUpper(name), Counter, unitless, name+"_total", help, nicCounterInterval)
}

// rows describes a family: row i has the id first+i*step and the label value values[i].
type rows struct {
	first, step ID
	label       string
	values      []string
}

// numbered describes n rows with consecutive ids, labelled from 0.
func numbered(first ID, label string, n int) rows {
	values := make([]string, n)
	for i := range values {
		values[i] = strconv.Itoa(i)
	}
	return rows{first, 1, label, values}
}

// family declares a field for each row. The row's value, in capitals, replaces the * in name.
func family(kind Kind, r rows, name string, unit Unit, metric, help string, opts ...option) []ID {
	ids := make([]ID, len(r.values))
	for i, value := range r.values {
		ids[i] = declare(Field{
			ID: r.first + ID(i)*r.step, Name: strings.Replace(name, "*", strings.ToUpper(value), 1),
			Kind: kind, Unit: unit, Metric: metric, Row: Row{r.label, value}, Help: help,
		}, opts)
	}
	return ids
}
