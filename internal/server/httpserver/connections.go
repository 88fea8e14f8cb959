package httpserver

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
)

const maxConnections = 512

// connections bounds the open connections. Past the bound it closes the one that
// has been quiet the longest, since refusing new ones would lock out the scraper.
type connections struct {
	limit int
	mu    sync.Mutex
	open  []net.Conn // the most recently used last
}

func newConnections(limit int) *connections { return &connections{limit: limit} }

func (c *connections) track(conn net.Conn, state http.ConnState) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // closing the TLS layer can block on a foreign that does not read
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.Index(c.open, conn)
	if at >= 0 {
		c.open = slices.Delete(c.open, at, at+1)
	}
	if state == http.StateNew || at >= 0 && state != http.StateClosed && state != http.StateHijacked {
		c.open = append(c.open, conn)
	}
	if len(c.open) > c.limit {
		c.open[0].Close()
		c.open = slices.Delete(c.open, 0, 1)
	}
}
