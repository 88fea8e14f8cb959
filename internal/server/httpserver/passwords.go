package httpserver

import (
	"context"
	"crypto/sha256"
	"net/http"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/server/listener"
)

const (
	// checkTimeout is how long a password waits to be checked.
	checkTimeout = 2 * time.Second
	// maxAccepted bounds the remembered passwords. Without users, the toolkit accepts any.
	maxAccepted = 256
)

var passwordLimit = limit.Limit{Name: "password_checks", Fix: "correct or stop the client that sends wrong passwords"}

// passwordGate stands in front of the toolkit's basic authentication, which checks
// each new password with bcrypt, one at a time, however many wait and whether or not
// their clients still do. Passwords that were accepted before pass at once. The others
// take turns by host, and a wrong one holds its turn for twice the time that it took,
// which leaves half of the processor to everything else.
type passwordGate struct {
	limits   *limit.Reporter
	hosts    *limit.Turns
	checking chan struct{}

	mu       sync.Mutex
	accepted map[[sha256.Size]byte]bool
}

func newPasswordGate(limits *limit.Reporter) *passwordGate {
	return &passwordGate{limits: limits, hosts: limit.NewTurns(1), checking: make(chan struct{}, 1), accepted: map[[sha256.Size]byte]bool{}}
}

// acceptKey finds, in a request's context, what to call once the toolkit has accepted it.
type acceptKey struct{}

// behind wraps the handler that the toolkit protects.
func (g *passwordGate) behind(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if accept, ok := r.Context().Value(acceptKey{}).(func()); ok {
			accept()
		}
		next.ServeHTTP(w, r)
	})
}

// before wraps the toolkit's handler.
func (g *passwordGate) before(toolkit http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, given := r.BasicAuth()
		if !given {
			toolkit.ServeHTTP(w, r)
			return
		}
		key := sha256.Sum256([]byte(user + ":" + password))
		host := listener.Host(r.RemoteAddr)
		endTurn := func() {}
		if !g.wasAccepted(key) {
			var err error
			if endTurn, err = g.awaitTurn(r.Context(), host); err != nil {
				g.limits.Reached(passwordLimit, "a password from %s was not checked, because too many wrong ones came before it", host.Name)
				w.Header().Set("Retry-After", "1")
				http.Error(w, "too many wrong passwords; try again", http.StatusTooManyRequests)
				return
			}
		}
		start := time.Now()
		accepted := false
		defer func() {
			if !accepted {
				g.remember(key, false)
				time.AfterFunc(time.Since(start), endTurn)
			}
		}()
		accept := func() {
			accepted = true
			g.remember(key, true)
			endTurn()
		}
		toolkit.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), acceptKey{}, accept)))
	})
}

func (g *passwordGate) awaitTurn(ctx context.Context, host limit.Caller) (end func(), _ error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if err := g.hosts.Wait(ctx, host); err != nil {
		return nil, err
	}
	select {
	case g.checking <- struct{}{}:
		return func() {
			<-g.checking
			g.hosts.Done(host)
		}, nil
	case <-ctx.Done():
		g.hosts.Done(host)
		return nil, ctx.Err()
	}
}

func (g *passwordGate) wasAccepted(key [sha256.Size]byte) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.accepted[key]
}

func (g *passwordGate) remember(key [sha256.Size]byte, accepted bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.accepted, key)
	if !accepted {
		return
	}
	if len(g.accepted) >= maxAccepted {
		clear(g.accepted)
	}
	g.accepted[key] = true
}
