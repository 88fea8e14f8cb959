package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

func TestTheUnitIsValidAndConfinedInEveryTier(t *testing.T) {
	dir := filepath.Join(testenv.Root(), "deploy/systemd")
	for _, tier := range []string{"none", "sensors", "workloads", "devices"} {
		t.Run(tier, func(t *testing.T) {
			// systemd checks that the program exists.
			text := strings.ReplaceAll(packagedText(t, dir, "rdcd.service"), "/usr/bin/rdcd", binary)
			if tier != "none" {
				text += packagedText(t, dir, "tiers", tier+".conf")
			}
			unit := saveFile(t, filepath.Join(t.TempDir(), "rdcd.service"), []byte(text))
			// A line that it ignores is only a warning, and the host's own units may cause others.
			if out := testenv.Run(t, "systemd-analyze", "verify", "--man=no", unit); strings.Contains(out, "rdcd.service") {
				t.Errorf("systemd-analyze verify says:\n%s", out)
			}
			// The threshold is in tenths.
			out := testenv.Run(t, "systemd-analyze", "security", "--offline=yes", "--threshold=30", unit)
			hidden := regexp.MustCompile(`(?m)^(\+|✓) ProtectKernelLogs=`).MatchString(out)
			if want := tier == "sensors" || tier == "workloads"; hidden != want {
				t.Errorf("the kernel log is hidden: %v, want %v\n%s", hidden, want, out)
			}
			t.Log(strings.TrimSpace(out[strings.LastIndex(strings.TrimSpace(out), "\n")+1:]))
		})
	}
}

func packagedText(t *testing.T, elem ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(elem...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
