package telemetry

import (
	"crypto/rand"
	"fmt"
	"time"
)

// The default and the longest time for which a lease outlives its last renewal.
const (
	DefaultLease = time.Minute
	MaxLease     = time.Hour
)

// lease owns a watch on behalf of a client that may vanish.
type lease struct {
	watch   *Watch
	term    time.Duration
	expires time.Duration
}

// Lease starts a watch that ends unless it is renewed within each term
// (DefaultLease if zero). The id cannot be guessed, so it proves ownership.
func (e *Engine) Lease(spec Spec, term time.Duration) (id string, err error) {
	if term == 0 {
		term = DefaultLease
	}
	if term < time.Second || term > MaxLease {
		return "", fmt.Errorf("%w: the lease is %v; it must be from 1s to %v", ErrInvalid, term, MaxLease)
	}
	id = rand.Text()
	_, err = e.open(spec, nil, func(w *Watch) {
		w.leaseID = id
		e.leases[id] = &lease{watch: w, term: term, expires: e.clock.now() + term}
	})
	if err != nil {
		return "", err
	}
	return id, nil
}

// Renew starts a lease's term afresh and returns its watch, for reading.
func (e *Engine) Renew(id string) (*Watch, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	l, ok := e.leases[id]
	if !ok {
		return nil, errNoLease
	}
	l.expires = e.clock.now() + l.term
	return l.watch, nil
}

// Release ends a lease and its watch.
func (e *Engine) Release(id string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	l, ok := e.leases[id]
	if !ok {
		return errNoLease
	}
	e.close(l.watch)
	return nil
}

var errNoLease = fmt.Errorf("%w: no such watch; it may have ended because nothing read it within its lease, or an operator ended it", ErrNotFound)

func (e *Engine) expireLeases(now time.Duration) {
	for _, l := range e.leases {
		if now > l.expires {
			e.close(l.watch)
		}
	}
}
