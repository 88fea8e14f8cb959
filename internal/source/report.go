package source

import (
	"fmt"
	"slices"
	"strings"
)

// Report is a component whose description never changes, and which does nothing else.
type Report Description

// Describe returns the report.
func (r Report) Describe() Description { return Description(r) }

// Capabilities returns none.
func (Report) Capabilities() Capabilities { return Capabilities{} }

// Disable replaces the named components by reports that say they are disabled.
func Disable(components []Component, names []string) ([]Component, error) {
	known := make([]string, len(components))
	for i, c := range components {
		known[i] = c.Describe().Name
	}
	components = slices.Clone(components)
	for _, name := range names {
		at := slices.Index(known, name)
		if at < 0 {
			return nil, fmt.Errorf("there is no source %q; the sources are %s", name, strings.Join(known, ", "))
		}
		components[at] = Report{Name: name, State: Disabled, Detail: "named in disabled-sources"}
	}
	return components, nil
}
