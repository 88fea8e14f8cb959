package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Report is a source that has no fields, and only describes itself.
type Report Description

// Describe returns the report.
func (r Report) Describe() Description { return Description(r) }

// Watch has nothing to prepare.
func (Report) Watch(context.Context, []Pair) error { return nil }

// Unwatch has nothing to release.
func (Report) Unwatch(context.Context, []Pair) error { return nil }

// Read fails, since a report offers nothing to read.
func (Report) Read(_ context.Context, _ []Pair, dst []Sample) ([]Sample, error) {
	return dst, errors.New("this source has no fields")
}

// Disable replaces the named sources by reports that say they are disabled.
func Disable(sources []Source, names []string) ([]Source, error) {
	known := make([]string, len(sources))
	for i, s := range sources {
		known[i] = s.Describe().Name
	}
	sources = slices.Clone(sources)
	for _, name := range names {
		at := slices.Index(known, name)
		if at < 0 {
			return nil, fmt.Errorf("there is no source %q; the sources are %s", name, strings.Join(known, ", "))
		}
		sources[at] = Report{Name: name, State: Disabled, Detail: "named in disabled-sources"}
	}
	return sources, nil
}
