package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
	"github.com/rdcd/rdcd/internal/workload/kubelettest"
)

// pane is a shell in a tmux server of its own.
type pane struct {
	t      *testing.T
	socket string
}

// openTop types a command line for top into a new terminal of 80 by 24.
func openTop(t *testing.T, d *daemon, variables string) *pane {
	t.Helper()
	p := &pane{t, filepath.Join(shortTempDir(t), "tmux")}
	p.tmux("-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24", "env -u NO_COLOR PS1='$ ' sh")
	t.Cleanup(func() {
		if err := exec.Command("tmux", "-S", p.socket, "kill-server").Run(); err != nil {
			t.Errorf("ending tmux: %v", err)
		}
	})
	p.await(`^\$`) // keys that came earlier would be echoed before the prompt
	p.tmux("send-keys", fmt.Sprintf("%s %s top --server %s; echo status=$?", variables, binary, d.socket), "Enter")
	return p
}

func (p *pane) tmux(args ...string) string {
	p.t.Helper()
	return testenv.Run(p.t, "tmux", append([]string{"-u", "-S", p.socket}, args...)...)
}

// await waits until one screen matches all the patterns, and returns it.
func (p *pane) await(patterns ...string) (screen string) {
	p.t.Helper()
	testenv.Eventually(p.t, func() error {
		screen = p.tmux("capture-pane", "-p")
		for _, pattern := range patterns {
			if !regexp.MustCompile("(?m)" + pattern).MatchString(screen) {
				return fmt.Errorf("the screen lacks %q:\n%s", pattern, screen)
			}
		}
		return nil
	})
	return screen
}

func (p *pane) hasColor() bool { return strings.Contains(p.tmux("capture-pane", "-p", "-e"), "\x1b[") }

func TestTopShowsTheDemoInEightyColumnsAndGivesTheTerminalBack(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	p := openTop(t, d, "")
	p.await(`^rdcd top .*simulated`, `^7  ✓ pass .*[▁-█] \d+% .*[▁-█] \d+W .*[▁-█] \d+°C .*[▁-█] [\d.]+G$`,
		`^3  (▲ WARN|✕ FAIL) .*\n   [▲✕] \w+: \w`, `^simulated/train-0/main +\d+G +0:used +1:used`, `notebook.* 6:held`, `/1 ↓\d+ +↑\d+`)
	if !p.hasColor() {
		t.Error("the screen has no colour")
	}
	p.tmux("resize-window", "-x", "160", "-y", "50")
	p.await(`^GPU {29} Load`, `^   \S.* [▁-█]+ `, `^Events ─{153}\n\d\d:\d\d:\d\d  GPU 3 `)
	p.tmux("resize-window", "-x", "40", "-y", "10")
	p.await("Too small")
	p.tmux("resize-window", "-x", "80", "-y", "24")

	p.tmux("send-keys", "q")
	p.await("^status=0")
	p.tmux("send-keys", "echo $((6*7))", "Enter")
	p.await(`^\$ echo .*\n42$`)
	if modes := p.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}"); strings.TrimSpace(modes) != "0 1 1" {
		t.Errorf("the alternate screen, the cursor and wrapping are left at %q", modes)
	}
	if watches := d.cli("watches"); strings.Contains(watches, "uid") {
		t.Errorf("its watch is left:\n%s", watches)
	}
}

func TestTopScrollsThroughSixtyFourPartitionsWithoutColour(t *testing.T) {
	t.Parallel()
	k := kubelettest.Start(t, kubelettest.Pod("\x1b[2J"+strings.Repeat("語", 60)+"-x7k2p", "amd.com/cpx_nps4", "0000:01:00.0"))
	d := start(t, "--host-root", partitionedHost(t).Root, "--kubelet-socket", k.Socket)
	p := openTop(t, d, "NO_COLOR=1")
	screen := p.await(`^   0\.0 - .* 0\.7 -$`, `^   7\.0 70% .* 7\.7 70%$`)
	if n := len(regexp.MustCompile(`\d\.\d (-|\d+%)`).FindAllString(screen, -1)); n != 64 {
		t.Errorf("%d partitions are shown:\n%s", n, screen)
	}
	if p.hasColor() {
		t.Error("the screen has colour")
	}
	p.tmux("resize-window", "-x", "80", "-y", "12")
	p.await(`rows 1-10 of`)
	p.tmux("send-keys", "Down", "Down")
	p.await(`rows 3-12 of`)
	p.tmux("send-keys", "End")
	p.await(`^rdcd top`, `^ml/\\x1b.*語-x7k2p/main .*0\.0:held`, `^Events`)
	p.tmux("send-keys", "C-c")
	p.await("^status=0")
}

func TestTopOutlastsARestartOfTheDaemon(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	p := openTop(t, d, "")
	p.await(`^0  .*[▁-█]{2} \d+%`)
	d.stop(syscall.SIGTERM)
	p.await(`does not answer. What you see is ([5-9]|\d\d)s old`, `^0  ✓ pass`)
	start(t, "--demo", "--grpc-socket", d.socket)
	p.await(`^rdcd top`, `^rdcd restarted at \d\d:`, `^0  ✓ pass +[▁-█]+ +[▁-█]+ \d+%`)
}

func TestTopRefusesAPipe(t *testing.T) {
	t.Parallel()
	if r := run(t, "top", "--server", filepath.Join(t.TempDir(), "none")); r.code == 0 || !strings.Contains(r.stderr, "rdcd dmon") {
		t.Errorf("got %+v", r)
	}
}
