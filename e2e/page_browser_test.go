package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/testenv"
)

// browser is one tab of Chromium, driven over the DevTools pipe: JSON messages that each end in a zero byte.
type browser struct {
	t       *testing.T
	to      *os.File
	from    *os.File
	replies *bufio.Reader
	id      int
	session string
	// complaints are the page's exceptions and what the browser logged, such as a breach of the content policy.
	complaints []string
}

// browse opens an address, and closes the browser when the test ends.
func browse(t *testing.T, address string) *browser {
	t.Helper()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--remote-debugging-pipe",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1280,600", "--user-data-dir=" + shortTempDir(t),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start as root otherwise
	}
	cmd := exec.Command(testenv.Program(t, "chromium"), args...)
	b := &browser{t: t}
	commands, to := pagePipe(t)
	from, replies := pagePipe(t)
	b.to = to
	b.from = from
	b.replies = bufio.NewReader(from)
	var log syncBuffer
	cmd.ExtraFiles = []*os.File{commands, replies}
	cmd.Stderr = &log
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	replies.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // it may have ended already
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("the page's complaints: %q\nthe browser's log:\n%s", b.complaints, log.String())
		}
	})
	target := b.call("Target.createTarget", `{"url": "about:blank"}`).TargetID
	b.session = b.call("Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, target)).SessionID
	b.call("Log.enable", "{}")
	b.call("Runtime.enable", "{}")
	b.call("Page.navigate", fmt.Sprintf(`{"url": %q}`, address))
	b.await(`document.readyState == "complete" && !!document.querySelector("main")`, "true")
	return b
}

func pagePipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

type browserResult struct {
	TargetID, SessionID string
	Result              struct{ Value, Description string }
}

func (b *browser) call(method, params string) browserResult {
	b.t.Helper()
	b.id++
	if _, err := fmt.Fprintf(b.to, `{"id": %d, "sessionId": %q, "method": %q, "params": %s}`+"\x00", b.id, b.session, method, params); err != nil {
		b.t.Fatal(err)
	}
	_ = b.from.SetReadDeadline(time.Now().Add(2 * time.Minute)) // a pipe has deadlines
	for {
		text, err := b.replies.ReadBytes(0)
		if err != nil {
			b.t.Fatalf("%s: %v", method, err)
		}
		var message struct {
			ID     int
			Method string
			Result browserResult
			Error  struct{ Message string }
		}
		if err := json.Unmarshal(text[:len(text)-1], &message); err != nil {
			b.t.Fatalf("%v in %s", err, text)
		}
		if message.Method == "Log.entryAdded" || message.Method == "Runtime.exceptionThrown" {
			b.complaints = append(b.complaints, string(text))
		}
		if message.ID == b.id {
			message.Result.Result.Description += message.Error.Message
			return message.Result
		}
	}
}

// eval returns the value of an expression as text, or else its error.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	quoted, _ := json.Marshal("String(" + expression + ")")
	r := b.call("Runtime.evaluate", fmt.Sprintf(`{"expression": %s}`, quoted)).Result
	return r.Value + r.Description
}

// await waits until an expression has a value.
func (b *browser) await(expression, want string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error {
		if got := b.eval(expression); got != want {
			return fmt.Errorf("%s is %q, want %q", expression, got, want)
		}
		return nil
	})
}

// awaitText waits until the first element that matches a selector shows all the texts.
func (b *browser) awaitText(selector string, texts ...string) {
	b.t.Helper()
	testenv.Eventually(b.t, func() error {
		got := b.eval(fmt.Sprintf("document.querySelector(%q)?.innerText", selector))
		for _, text := range texts {
			if !strings.Contains(got, text) {
				return fmt.Errorf("%s lacks %q:\n%s", selector, text, got)
			}
		}
		return nil
	})
}

func (b *browser) awaitCount(selector string, want int) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelectorAll(%q).length", selector), fmt.Sprint(want))
}

// checkClean fails if the browser has complained, or the page scrolls sideways on a desk or a phone.
func (b *browser) checkClean() {
	b.t.Helper()
	for _, width := range []int{1280, 375} {
		b.call("Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width": %d, "height": 600, "deviceScaleFactor": 1, "mobile": false}`, width))
		b.await("innerWidth", fmt.Sprint(width))
		b.await("document.documentElement.scrollWidth - document.documentElement.clientWidth", "0")
	}
	if b.complaints != nil {
		b.t.Errorf("the browser complains: %q", b.complaints)
	}
}
