// Package field is the catalogue of everything that rdcd can read: each field's
// id, name, unit, metric and default interval. A field is declared here and
// nowhere else; the docs, the CLI and the exporter derive from it.
package field

import (
	"strconv"
	"time"
)

// ID is a field's number: AMD's id, or one of ours from FirstOwn up.
type ID uint32

// FirstOwn is the lowest id of a field that AMD's RDC lacks.
const FirstOwn ID = 1_000_000

// String gives the field's name, or the number of an unknown field.
func (id ID) String() string {
	if f, ok := ByID(id); ok {
		return f.Name
	}
	return strconv.FormatUint(uint64(id), 10)
}

// Type is the type of a field's values.
type Type uint8

// The types of value.
const (
	Int Type = iota
	Float
	Text
)

// Kind says how a field's value moves.
type Kind uint8

// The kinds of field.
const (
	Gauge    Kind = iota
	Counter       // only rises, except when the GPU or its driver is reset
	Constant      // read once, and again when the device changes
	Event         // a message that arrives unasked
)

// Set says which of the named sets of fields include a field.
type Set uint8

// The sets that a field can belong to.
const (
	Default  Set = iota // in "default" and "all"
	Profiler            // in "profiler" and "all"; reading it locks the GPU's profiler
	Extra               // in "all" only
	ByName              // in no set: too slow to read unless it is named
)

// Row places a field in a family, such as the counts of all ECC blocks. The
// family shares one metric, in which Label tells the rows apart.
type Row struct {
	Label, Value string
}

// Field is one entry of the catalogue.
type Field struct {
	ID   ID
	Name string
	Type Type
	Kind Kind
	Unit Unit
	Set  Set
	// Metric is the Prometheus name, in base units. Fields that AMD's RDC
	// offers under two ids share one. Events have none.
	Metric string
	Row    Row
	Help   string
	// Interval is the shortest default interval of a field that is slow to
	// read or slow to move. A watch may ask for less.
	Interval time.Duration
	// PerPartition is set if a partition has a value of its own. Other fields
	// belong to the whole GPU, and are not repeated on its partitions.
	PerPartition bool
	// Profiler is set if AMD's profiler module is what reads the field on an AMD GPU.
	// That locks out other profilers, so unlike Set it also covers the raw counters.
	Profiler bool
	// Windowed is set if the extremes and mean of a sliding window are exported.
	Windowed bool
}
