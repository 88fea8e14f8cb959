package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
)

// MaxKeyBytes is the length of the longest key.
const MaxKeyBytes = 1024

// Tx collects the changes of one Update.
type Tx struct {
	changes []change
	err     error
}

// change replaces a record or, if record is nil, deletes it.
type change struct {
	table, key string
	record     []byte
}

// Table is a set of records of type T, stored as JSON under string keys. Its name
// and T's JSON names are part of the file format. A table that was never written
// is empty.
type Table[T any] struct {
	Name string
}

// All returns the records by key. The error names any that are not a T; the
// others are returned even then.
func (t Table[T]) All(s *Store) (map[string]T, error) {
	s.mu.RLock()
	records := maps.Clone(s.records[t.Name])
	s.mu.RUnlock()
	all := make(map[string]T, len(records))
	var errs []error
	for key, record := range records {
		var value T
		if err := json.Unmarshal(record, &value); err != nil {
			errs = append(errs, fmt.Errorf("record %q of table %s: %w", key, t.Name, err))
			continue
		}
		all[key] = value
	}
	return all, errors.Join(errs...)
}

// Put stores value under key. A key that is empty or too long, or a value that
// has no JSON form, fails the Update.
func (t Table[T]) Put(tx *Tx, key string, value T) {
	record, err := json.Marshal(value)
	if err == nil && (key == "" || len(key) > MaxKeyBytes) {
		err = fmt.Errorf("a key has 1 to %d bytes, not %d", MaxKeyBytes, len(key))
	}
	if err != nil {
		tx.err = fmt.Errorf("storing a record in table %s: %w", t.Name, err)
		return
	}
	tx.changes = append(tx.changes, change{t.Name, key, record})
}

// Delete removes the record under key, if there is one.
func (t Table[T]) Delete(tx *Tx, key string) {
	tx.changes = append(tx.changes, change{table: t.Name, key: key})
}
