package listener

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/client"
	"github.com/rdcd/rdcd/internal/limit"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func failure[T any](_ T, err error) error { return err }

func TestAClosedConnectionFreesExactlyOnePlace(t *testing.T) {
	l := New(nil, limit.NewQuota(ConnectionShare, nil))
	open := func(remote string) (*Conn, error) {
		end, _ := net.Pipe()
		c := &Conn{end, Peer{Caller: Host(remote)}, l}
		return c, l.admit(c)
	}
	var last *Conn
	for range ConnectionShare.Size {
		last = must(open("127.0.0.1:1"))
	}
	if failure(open("127.0.0.2:1")) == nil || failure(open("[::1]:1")) == nil {
		t.Error("another loopback address passed for another caller")
	}
	must(open("192.0.2.1:1"))
	_ = last.Close()
	_ = last.Close()
	if failure(open("127.0.0.1:2")) != nil || failure(open("127.0.0.1:3")) == nil {
		t.Error("a closed connection did not free exactly one place")
	}
}

func TestAStaleSocketIsReplacedAndAFileIsNot(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	killed := must(net.ListenUnix("unix", &net.UnixAddr{Name: path}))
	killed.SetUnlinkOnClose(false)
	killed.Close()
	must(Unix(path)).Close()

	if err := os.WriteFile(path, []byte("notes"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Unix(path); err == nil || string(must(os.ReadFile(path))) != "notes" {
		t.Errorf("got %v, want the file kept", err)
	}
}

func TestDefaultSocketAvoidsUnsafeDirsAndLiveSockets(t *testing.T) {
	base := t.TempDir()
	shared := filepath.Join(base, "shared")
	link := filepath.Join(base, "link")
	good := filepath.Join(base, "good")
	if err := errors.Join(os.Mkdir(shared, 0o700), os.Chmod(shared, 0o777), os.Symlink(base, link)); err != nil {
		t.Fatal(err)
	}
	dirs := []client.SocketDir{
		{Path: filepath.Join(base, "no", "run")},
		{Path: shared, PerUser: true},
		{Path: link, PerUser: true},
		{Path: good, PerUser: true},
	}
	first, second := must(DefaultUnix(dirs, "7")), must(DefaultUnix(dirs, "7"))
	defer first.Close()
	defer second.Close()
	if first.Addr().String() != good+"/grpc-7.sock" || !strings.HasPrefix(second.Addr().String(), good+"/grpc-7-") {
		t.Errorf("got %v and %v", first.Addr(), second.Addr())
	}
}
