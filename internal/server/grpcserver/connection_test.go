package grpcserver

import (
	"errors"
	"net"
	"testing"

	"github.com/rdcd/rdcd/internal/limit"
)

type endlessConn struct{ net.Conn }

func (endlessConn) Read(p []byte) (int, error) { return len(p), nil }

func TestOnlyRequestsThatHaveNotArrivedCountAgainstAConnection(t *testing.T) {
	c := newConnection(endlessConn{}, limit.Caller{Name: "a"}, limit.NewQuota(arrivingShare, nil))
	buffer := make([]byte, 64<<10)
	readTwoShares := func() (err error) {
		for read := int64(0); read < 2*arrivingShare.Size && err == nil; read += int64(len(buffer)) {
			_, err = c.Read(buffer)
		}
		return err
	}
	c.expect(1)
	if err := readTwoShares(); err != nil {
		t.Errorf("with one request under way: %v", err)
	}
	c.expect(maxStreams - 1)
	if err := readTwoShares(); !errors.Is(err, limit.ErrReached) {
		t.Errorf("with many: %v", err)
	}
	c.expect(-maxStreams)
	if err := readTwoShares(); err != nil || c.held != 0 {
		t.Errorf("with none: %v, and %d bytes held", err, c.held)
	}
}
