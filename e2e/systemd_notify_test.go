package e2e

import (
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

// notifySocket is systemd's end of sd_notify.
type notifySocket struct {
	t    *testing.T
	conn *net.UnixConn
}

func listenForNotices(t *testing.T) notifySocket {
	t.Helper()
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(shortTempDir(t), "notify")})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return notifySocket{t, conn}
}

func (s notifySocket) variable() string { return "NOTIFY_SOCKET=" + s.conn.LocalAddr().String() }

// expect fails unless the next messages match the patterns, whole and in order.
func (s notifySocket) expect(patterns ...string) {
	s.t.Helper()
	buffer := make([]byte, 4096)
	for _, pattern := range patterns {
		_ = s.conn.SetReadDeadline(time.Now().Add(time.Minute)) // a closed socket fails the read too
		n, err := s.conn.Read(buffer)
		if err != nil || !regexp.MustCompile("^"+pattern+"$").Match(buffer[:n]) {
			s.t.Fatalf("got %q (%v), want %q", buffer[:n], err, pattern)
		}
	}
}

func TestSystemdHearsReadyOnceItServesAndThenTheWatchdog(t *testing.T) {
	systemd := listenForNotices(t)
	d := launch(t, []string{systemd.variable(), "WATCHDOG_USEC=300000"}, "--demo")
	systemd.expect("READY=1")
	if _, err := d.get("/readyz"); err != nil {
		t.Error(err)
	}
	systemd.expect("WATCHDOG=1", "WATCHDOG=1")
	systemd.conn.Close() // unread, it would fill
}

func TestAReloadAppliesAGoodFileAndSurvivesABadOne(t *testing.T) {
	systemd := listenForNotices(t)
	file := saveFile(t, filepath.Join(t.TempDir(), "rdcd.yaml"), []byte("labels: rack=first\n"))
	d := startWith(t, []string{systemd.variable()}, "--demo", "--config", file)
	systemd.expect("READY=1")

	for _, step := range []struct{ text, status, rack, logged string }{
		{"labels: rack=second\n", "", "second", "reloaded"},
		{"labels: rack=third\nintervall: 2s\n", "Not reloaded: .*rdcd.yaml:2: .*intervall.*", "second", "the old settings stay"},
		{"labels: rack=third\nname-profiles: nobody\n", "Not reloaded: .*nobody.*", "second", "nobody"},
		{"labels: rack=fourth\nhistory-memory: 2MiB\n", "", "fourth", `only at a restart.*\["history-memory"\]`},
	} {
		saveFile(t, file, []byte(step.text))
		if err := d.cmd.Process.Signal(syscall.SIGHUP); err != nil {
			t.Fatal(err)
		}
		systemd.expect(`RELOADING=1\nMONOTONIC_USEC=\d+\n?`, "READY=1\nSTATUS="+step.status)
		d.eventually(func() error {
			if text, err := d.get("/metrics"); err != nil || !strings.Contains(text, `rack="`+step.rack+`"`) {
				return fmt.Errorf("after %q no series is in rack %s (error: %w)", step.text, step.rack, err)
			}
			if status := d.cli("status"); strings.Contains(status, "reload_refused") != (step.status != "") {
				return fmt.Errorf("after %q the status is\n%s", step.text, status)
			}
			if !regexp.MustCompile(step.logged).MatchString(d.log.String()) {
				return fmt.Errorf("after %q the log lacks %q", step.text, step.logged)
			}
			return nil
		})
	}
	if code := d.stop(syscall.SIGTERM); code != 0 {
		t.Errorf("exit status %d", code)
	}
	systemd.expect("STOPPING=1")
}
