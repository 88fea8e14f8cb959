package field

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// All returns the fields of GPUs in id order. Callers do not modify them.
func All() []*Field { return ordered }

// NIC returns the fields of RDMA ports. Callers do not modify them.
func NIC() []*Field { return ofNICs }

// NICIDs returns the ids of the fields of RDMA ports, in the order of NIC.
func NICIDs() []ID {
	ids := make([]ID, len(ofNICs))
	for i, f := range ofNICs {
		ids[i] = f.ID
	}
	return ids
}

// ByID returns the field with an id.
func ByID(id ID) (*Field, bool) {
	f, ok := byID[id]
	return f, ok
}

// maxName bounds the work spent on a name, and how much of it an error repeats.
const maxName = 80

// namePrefixes may be left out of a name.
var namePrefixes = []string{"", "RDC_FI_", "RDCD_FI_", "RDC_"}

// Parse finds a field by its id, or by its name in any letter case and with or
// without its prefix. The error for a near miss suggests the right name.
func Parse(s string) (*Field, error) {
	s = strings.TrimSpace(s)
	if len(s) > maxName {
		return nil, fmt.Errorf("unknown field %q...; `rdcd fields` lists them", s[:maxName])
	}
	if n, err := strconv.ParseUint(s, 10, 32); err == nil {
		if f, ok := byID[ID(n)]; ok && byName[f.Name] != nil {
			return f, nil
		}
		return nil, fmt.Errorf("unknown field id %d; `rdcd fields` lists them", n)
	}
	upper := strings.ToUpper(s)
	for _, prefix := range namePrefixes {
		if f, ok := byName[prefix+upper]; ok {
			return f, nil
		}
	}
	if near := nearest(upper); near != "" {
		return nil, fmt.Errorf("unknown field %q; did you mean %s?", s, near)
	}
	return nil, fmt.Errorf("unknown field %q; `rdcd fields` lists them", s)
}

// nearest returns the field or set whose name is a few edits away, if any.
func nearest(upper string) string {
	best, bestDistance := "", min(3, len(upper)/3)+1
	try := func(name, spelling string) {
		if d := levenshtein.ComputeDistance(upper, spelling); d < bestDistance {
			best = name
			bestDistance = d
		}
	}
	for _, set := range sets {
		if spelling := strings.ToUpper(set.name); spelling != upper {
			try(set.name, spelling)
		}
	}
	for _, f := range ordered {
		for _, prefix := range namePrefixes {
			if short, ok := strings.CutPrefix(f.Name, prefix); ok {
				try(f.Name, short)
			}
		}
	}
	return best
}

var sets = []struct {
	name    string
	members []Set
}{
	{"default", []Set{Default}},
	{"profiler", []Set{Profiler}},
	{"all", []Set{Default, Profiler, Extra}},
}

// Select resolves ids, names and sets ("default", "profiler", "all") to fields,
// in the order given and each once. An item may hold several, between commas.
func Select(items []string) ([]ID, error) {
	var ids []ID
	seen := map[ID]bool{}
	for _, item := range items {
		for word := range strings.SplitSeq(item, ",") {
			fields, err := expand(strings.TrimSpace(word))
			if err != nil {
				return nil, err
			}
			for _, f := range fields {
				if !seen[f.ID] {
					seen[f.ID] = true
					ids = append(ids, f.ID)
				}
			}
		}
	}
	if len(ids) == 0 {
		return nil, errors.New("no field is named; give ids, names, or one of default, profiler and all")
	}
	return ids, nil
}

func expand(word string) ([]*Field, error) {
	if word == "" {
		return nil, nil
	}
	for _, set := range sets {
		if strings.EqualFold(word, set.name) {
			return slices.DeleteFunc(slices.Clone(ordered), func(f *Field) bool {
				return !slices.Contains(set.members, f.Set)
			}), nil
		}
	}
	f, err := Parse(word)
	return []*Field{f}, err
}
