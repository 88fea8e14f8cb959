package daemon

import (
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"go.uber.org/zap"
)

func TestTheWatchdogIsPingedOnlyWhileTheDaemonProgresses(t *testing.T) {
	name := "@rdcd-test-" + strconv.Itoa(os.Getpid())
	manager, err := net.ListenPacket("unixgram", name)
	if err != nil {
		t.Fatal(err)
	}
	defer manager.Close()
	t.Setenv("NOTIFY_SOCKET", name)
	t.Setenv("WATCHDOG_USEC", "3000")
	next := func() string {
		buffer := make([]byte, 512)
		n, _, err := manager.ReadFrom(buffer)
		if err != nil {
			t.Fatal(err)
		}
		return string(buffer[:n])
	}

	s, ready := newService(zap.NewNop()), make(chan struct{})
	var asked atomic.Int32
	close(ready)
	go s.run(t.Context(), serviceHooks{
		ready:  ready,
		reload: func() error { return errors.New("line 3:\nbad") },
		progressing: func() bool {
			n := asked.Add(1)
			if n == 10 {
				s.hangups <- syscall.SIGHUP
			}
			return n <= 2
		},
	})
	for _, want := range []string{"READY=1", "WATCHDOG=1", "WATCHDOG=1", "RELOADING=1\nMONOTONIC_USEC=", "READY=1\nSTATUS=Not reloaded: line 3: bad"} {
		if got := next(); !strings.HasPrefix(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}
