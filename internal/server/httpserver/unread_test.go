package httpserver

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

// stuckWriter is the response to a client that does not read.
type stuckWriter struct {
	http.ResponseWriter
	cut, gone chan struct{}
}

func (w stuckWriter) SetWriteDeadline(time.Time) error {
	close(w.cut)
	return nil
}

func (w stuckWriter) Write([]byte) (int, error) {
	select {
	case <-w.cut:
	case <-w.gone:
	}
	return 0, os.ErrDeadlineExceeded
}

func TestTheOldestUnreadResponsesAreCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := new(unread)
		gone := make(chan struct{})
		defer close(gone)
		send := func(body []byte) {
			handler := u.bound(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
			go handler.ServeHTTP(stuckWriter{cut: make(chan struct{}), gone: gone}, httptest.NewRequest(http.MethodGet, "/", nil))
			synctest.Wait()
		}
		shared := make([]byte, maxUnreadBytes/4)
		for range 10 {
			send(shared)
		}
		for i, want := range []int{11, 12, 13, 4, 4} {
			send(make([]byte, len(shared)))
			if len(u.writes) != want {
				t.Errorf("after body %d: %d responses under way, want %d", i, len(u.writes), want)
			}
		}
	})
}
