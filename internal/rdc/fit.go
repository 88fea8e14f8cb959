package rdc

import "github.com/rdcd/rdcd/internal/limit"

var arrayLimit = limit.Limit{Name: "rdc_array", Fix: "use rdcd's own commands or rdcd.v1, which have no such limit"}

// fit cuts a list to the size of an RDC client's array, and reports what it leaves out.
func fit[T any](s *service, items []T, size int, what string) []T {
	if len(items) <= size {
		return items
	}
	s.Engine.Limits().Reached(arrayLimit, "an RDC client was told of only %d of %d %s", size, len(items), what)
	return items[:size]
}
