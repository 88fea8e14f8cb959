package httpserver

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/limit"
)

const (
	maxUnreadBytes = 16 << 20
	// minUnreadBodies may be under way however large they are.
	minUnreadBodies = 3
)

var unreadLimit = limit.Limit{Name: "unread_responses", Fix: "stop the client that asks for responses and does not read them"}

// unread bounds the memory of the responses that are being written. Past the bound
// it cuts off the oldest, since refusing new ones would lock out the scraper.
type unread struct {
	limits *limit.Reporter

	mu     sync.Mutex
	writes []*bodyWriter // the oldest first
}

// bodyWriter is a response that is listed in unread during each Write.
type bodyWriter struct {
	http.ResponseWriter
	unread *unread
	client string
	body   []byte
}

func (u *unread) bound(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(&bodyWriter{ResponseWriter: w, unread: u, client: r.RemoteAddr}, r)
	})
}

func (w *bodyWriter) Write(body []byte) (int, error) {
	if len(body) > 0 {
		w.body = body
		w.unread.add(w)
		defer w.unread.remove(w)
	}
	return w.ResponseWriter.Write(body)
}

func (u *unread) add(w *bodyWriter) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.writes = append(u.writes, w)
	// Responses often share one body, which then counts once.
	bodies := map[*byte]bool{}
	size := 0
	for i, write := range slices.Backward(u.writes) {
		if !bodies[&write.body[0]] {
			bodies[&write.body[0]] = true
			size += len(write.body)
		}
		if size > maxUnreadBytes && len(bodies) > minUnreadBodies {
			u.cutOff(i + 1)
			return
		}
	}
}

// cutOff makes the n oldest writes fail.
func (u *unread) cutOff(n int) {
	for _, w := range u.writes[:n] {
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now()) // it fails if the connection is closed already
		u.limits.Reached(unreadLimit, "a response to %s was cut off, because it was not read", w.client)
	}
	u.writes = slices.Delete(u.writes, 0, n)
}

func (u *unread) remove(w *bodyWriter) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.writes = slices.DeleteFunc(u.writes, func(other *bodyWriter) bool { return other == w })
}
