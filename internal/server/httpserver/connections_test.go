package httpserver

import (
	"net"
	"net/http"
	"testing"
	"time"
)

type connFrom struct {
	net.Conn
	host byte
}

func (c connFrom) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, c.host)} }

func TestTheQuietestConnectionOfTheBusiestHostMakesRoomForANewOne(t *testing.T) {
	tracker := newConnections(3, nil)
	var conns []net.Conn
	for _, host := range []byte{1, 2, 2, 3} {
		end, _ := net.Pipe()
		conns = append(conns, connFrom{end, host})
	}
	tracker.track(conns[0], http.StateNew)
	tracker.track(conns[1], http.StateNew)
	tracker.track(conns[2], http.StateNew)
	tracker.track(conns[1], http.StateActive)
	tracker.track(conns[3], http.StateNew)
	for i, conn := range conns {
		if isClosed := conn.SetDeadline(time.Time{}) != nil; isClosed != (i == 2) {
			t.Errorf("connection %d: closed is %v", i, isClosed)
		}
	}
}
