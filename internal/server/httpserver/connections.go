package httpserver

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/server/listener"
)

const maxConnections = 512

var connectionLimit = limit.Limit{Name: "http_connections", Fix: "stop the client that leaves connections open"}

// connections bounds the open connections. Past the bound it closes one of the host that
// has most, the one quiet the longest, since refusing new ones would lock out the scraper.
type connections struct {
	bound  int
	limits *limit.Reporter

	mu   sync.Mutex
	open []connection // the most recently used last
}

type connection struct {
	net.Conn
	host limit.Caller
}

func newConnections(bound int, limits *limit.Reporter) *connections {
	return &connections{bound: bound, limits: limits}
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // closing the TLS layer can block on a client that does not read
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.IndexFunc(c.open, func(open connection) bool { return open.Conn == conn })
	if at >= 0 {
		c.open = slices.Delete(c.open, at, at+1)
	}
	if state == http.StateNew || at >= 0 && state != http.StateClosed && state != http.StateHijacked {
		c.open = append(c.open, connection{conn, listener.Host(conn.RemoteAddr().String())})
	}
	if len(c.open) > c.bound {
		c.closeOne()
	}
}

func (c *connections) closeOne() {
	counts := map[limit.Caller]int{}
	most := 0
	for _, open := range c.open {
		counts[open.host]++
		most = max(most, counts[open.host])
	}
	at := slices.IndexFunc(c.open, func(open connection) bool { return counts[open.host] == most })
	c.limits.Reached(connectionLimit, "closed one of the %d HTTP connections of %s", most, c.open[at].host.Name)
	c.open[at].Close()
	c.open = slices.Delete(c.open, at, at+1)
}
