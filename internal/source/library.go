package source

import "slices"

// Library reports on one shared library that a source looked for.
type Library struct {
	// Name is short and stable: hip, hsa, nvml.
	Name string
	// State is Ready if the library is usable, whether or not it sees a device.
	State State
	// Detail gives the cause of any other state, and the fix.
	Detail  string
	Path    string
	Version string
	// Facts are whatever else it told, such as a capability or the ISAs that it supports.
	Facts []Fact
}

// Fact is a named piece of a library's report. A list is joined by commas.
type Fact struct {
	Name, Value string
}

// Equal reports whether two reports say the same.
func (l Library) Equal(o Library) bool {
	return l.Name == o.Name && l.State == o.State && l.Detail == o.Detail &&
		l.Path == o.Path && l.Version == o.Version && slices.Equal(l.Facts, o.Facts)
}
