package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// The users that the tests of limits play.
const (
	greedyUID = 61001
	modestUID = 61100
)

// dialAs connects to the socket as an unprivileged user. Without root it uses
// the TCP port, where it is no operator either, but every uid is the same caller.
func (d *daemon) dialAs(uid int, options ...grpc.DialOption) *grpc.ClientConn {
	d.t.Helper()
	if err := os.Chmod(filepath.Dir(d.socket), 0o755); err != nil {
		d.t.Fatal(err)
	}
	options = append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if os.Geteuid() == 0 {
		options = append(options, grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return connectAs(uid, d.socket) }))
	}
	conn, err := grpc.NewClient("passthrough:///"+d.grpc, options...)
	if err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() { conn.Close() })
	return conn
}

// connectAs connects from a thread with another effective uid, which is what the kernel tells the daemon.
func connectAs(uid int, socket string) (conn net.Conn, err error) {
	var thread sync.WaitGroup
	thread.Go(func() {
		runtime.LockOSThread() // and so the thread ends with the goroutine
		const unchanged = ^uintptr(0)
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, unchanged, uintptr(uid), unchanged); errno != 0 {
			err = errno
			return
		}
		conn, err = net.Dial("unix", socket)
	})
	thread.Wait()
	return conn, err
}

// greedyCaller is what the daemon calls a client from dialAs(greedyUID).
func greedyCaller() string {
	if os.Geteuid() != 0 {
		return "localhost"
	}
	return fmt.Sprint("uid ", greedyUID)
}

// load is clients that run for a fixed time.
type load struct {
	ctx context.Context
	sync.WaitGroup
}

func newLoad(t *testing.T, length time.Duration) *load {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(length, cancel)
	l := &load{ctx: ctx}
	t.Cleanup(l.Wait)
	return l
}

// repeat starts a client that calls until the load ends. It rests after a failure.
func (l *load) repeat(call func() error) {
	l.Go(func() {
		for l.ctx.Err() == nil {
			if call() != nil {
				select {
				case <-l.ctx.Done():
				case <-time.After(time.Second):
				}
			}
		}
	})
}

// withstands checks, until the load ends, that the daemon stays under 256 MiB of
// anonymous memory and answers scrapes within 2 s.
func (d *daemon) withstands(l *load) {
	d.t.Helper()
	var peak uint64
	var slowest time.Duration
	for l.ctx.Err() == nil {
		start := time.Now()
		if _, err := d.get("/metrics"); err != nil {
			d.t.Fatal(err)
		}
		slowest = max(slowest, time.Since(start))
		peak = max(peak, d.procStatus().RssAnon)
		time.Sleep(100 * time.Millisecond)
	}
	l.Wait()
	d.t.Logf("anonymous memory reached %d MiB, and the slowest scrape took %v", peak>>20, slowest.Round(time.Millisecond))
	if peak >= 256<<20 || slowest >= 2*time.Second {
		d.t.Error("that is too much")
	}
}

// showsLimit checks that a limit which was reached is in the status, in the metrics and once in the log.
func (d *daemon) showsLimit(name string) {
	d.t.Helper()
	if status := d.cli("status", "--output", "json"); !strings.Contains(status, `"limit_`+name+`"`) {
		d.t.Errorf("the status lacks the limit %s:\n%s", name, status)
	}
	if got := d.scrape().Find("rdcd_limit_reached_total", "limit", name); len(got) != 1 {
		d.t.Errorf("the metric of the limit %s: %v", name, got)
	}
	d.eventually(func() error {
		if lines := strings.Count(d.log.String(), `"limit": "`+name+`"`); lines != 1 {
			return fmt.Errorf("the log has %d lines on the limit %s", lines, name)
		}
		return nil
	})
}
