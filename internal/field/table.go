package field

// Table holds a T for each field. It is for loops that run for every sample, in
// which the hashing of a map shows. The zero Table is empty.
type Table[T any] struct {
	// Ids are dense from 0, and again from FirstOwn.
	rdc, own []T
}

// At returns a field's entry, or the zero T.
func (t *Table[T]) At(id ID) (entry T) {
	if id < ID(len(t.rdc)) {
		return t.rdc[id]
	}
	if at := id - FirstOwn; at < ID(len(t.own)) {
		return t.own[at]
	}
	return entry
}

// Set stores the entry of a field of the catalogue.
func (t *Table[T]) Set(id ID, entry T) {
	half := &t.rdc
	if id >= FirstOwn {
		half = &t.own
		id -= FirstOwn
	}
	if missing := int(id) + 1 - len(*half); missing > 0 {
		*half = append(*half, make([]T, missing)...)
	}
	(*half)[id] = entry
}
