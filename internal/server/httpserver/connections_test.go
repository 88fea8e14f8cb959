package httpserver

import (
	"net"
	"net/http"
	"testing"
	"time"
)

func TestTheQuietestConnectionMakesRoomForANewOne(t *testing.T) {
	tracker := newConnections(2)
	var conns [3]net.Conn
	for i := range conns {
		conns[i], _ = net.Pipe()
	}
	tracker.track(conns[0], http.StateNew)
	tracker.track(conns[1], http.StateNew)
	tracker.track(conns[0], http.StateActive)
	tracker.track(conns[2], http.StateNew)
	for i, conn := range conns {
		if isClosed := conn.SetDeadline(time.Time{}) != nil; isClosed != (i == 1) {
			t.Errorf("connection %d: closed is %v", i, isClosed)
		}
	}
}
