package limit

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

// ErrReached is the cause of every refusal by a limit.
var ErrReached = errors.New("limit reached")

// Refusal is the error of a Quota, which has reported it already.
type Refusal struct{ text string }

func (r *Refusal) Error() string { return ErrReached.Error() + ": " + r.text }
func (r *Refusal) Unwrap() error { return ErrReached }

// Caller is who a quota is kept for: a user of the socket, a certificate or a host.
// The zero value is the daemon itself, which has no quota.
type Caller struct {
	Name     string
	Operator bool
}

// Share is what one caller may have of something.
type Share struct {
	Limit
	// Size is one user's share.
	Size int64
	// Unit follows a number in messages: "watches".
	Unit string
}

// The bounds of a Quota, in shares. Users who have much cannot take the room of those
// who have little, and all users together cannot take that of the operators.
const (
	operatorShares   = 2 // for one operator
	heavyUsersShares = 2 // for all users, as far as a heavy one is concerned
	allUsersShares   = 3
	totalShares      = 4
	// A user is heavy with more than this fraction of a share.
	lightFraction = 8
)

// Quota divides something among callers. Its methods are safe for concurrent use.
type Quota struct {
	share    Share
	reporter *Reporter

	mu           sync.Mutex
	held         map[Caller]int64
	users, total int64
	// freed, if set, is closed when anything is given back.
	freed chan struct{}
}

// NewQuota returns a quota that reports its refusals.
func NewQuota(share Share, reporter *Reporter) *Quota {
	return &Quota{share: share, reporter: reporter, held: map[Caller]int64{}}
}

// Take gives who n more, or fails with a Refusal.
func (q *Quota) Take(who Caller, n int64) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.fits(who, n) {
		return q.refuse(who, n)
	}
	q.add(who, n)
	return nil
}

// Add gives who n more, even past the limit. It is for what can no longer be refused.
func (q *Quota) Add(who Caller, n int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.add(who, n)
}

// Release takes back n that who was given.
func (q *Quota) Release(who Caller, n int64) { q.Add(who, -n) }

// AwaitRoom waits until who is within the limit. If the timeout passes or ctx ends
// first, it fails with a Refusal.
func (q *Quota) AwaitRoom(ctx context.Context, who Caller, timeout time.Duration) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.fits(who, 1) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for !q.fits(who, 1) {
		if ctx.Err() != nil {
			return q.refuse(who, 1)
		}
		if q.freed == nil {
			q.freed = make(chan struct{})
		}
		freed := q.freed
		q.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
		}
		q.mu.Lock()
	}
	return nil
}

func (q *Quota) sizeFor(who Caller) int64 {
	if who.Operator {
		return operatorShares * q.share.Size
	}
	return q.share.Size
}

func (q *Quota) fits(who Caller, n int64) bool {
	size := q.share.Size
	own := q.held[who] + n
	switch {
	case who == Caller{} || n == 0:
		return true
	case own > q.sizeFor(who) || q.total+n > totalShares*size:
		return false
	case who.Operator:
		return true
	case own > size/lightFraction:
		return q.users+n <= heavyUsersShares*size
	default:
		return q.users+n <= allUsersShares*size
	}
}

func (q *Quota) refuse(who Caller, n int64) error {
	cause := "other callers have the rest"
	if size := q.sizeFor(who); q.held[who]+n > size {
		cause = "one caller may have " + humanize.Comma(size)
	}
	text := fmt.Sprintf("%s has %s %s and was refused %s more: %s", who.Name, humanize.Comma(q.held[who]), q.share.Unit, humanize.Comma(n), cause)
	q.reporter.Reached(q.share.Limit, "%s", text)
	return &Refusal{text + "; " + q.share.Fix}
}

func (q *Quota) add(who Caller, n int64) {
	if who == (Caller{}) {
		return
	}
	q.held[who] += n
	if q.held[who] == 0 {
		delete(q.held, who)
	}
	q.total += n
	if !who.Operator {
		q.users += n
	}
	if n < 0 && q.freed != nil {
		close(q.freed)
		q.freed = nil
	}
}
