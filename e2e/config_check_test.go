package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestConfigCheckNamesTheLineOfEveryError(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"interval: 2s\nfields: [default]\n": "",
		"intervall: 2s\nwindow: soon\nfields:\n  - gpu_temp\n  - nonsense\n  - rubbish\nwindow: 1m\nweb-config-file: missing.yml\ntls-client-ca: rdcd.yaml\n": "1 2 5 6 7 8 9",
		"\nname-profiles: [amd, rdc]\ndisabled-sources: [nonsense]\n":                                                                                         "2 3",
		"labels: {gpu: x}\nname-profiles: [foo]\ninterval: soon\ndisabled-sources: [nonsense]\nmodules: [nvml=/x.so]\n":                                       "1 2 3 4 5",
	} {
		file := filepath.Join(t.TempDir(), "rdcd.yaml")
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		r := run(t, "config", "check", file)
		var lines []string
		for _, found := range regexp.MustCompile(`(?m)^\S+rdcd.yaml:(\d+): `).FindAllStringSubmatch(r.stdout, -1) {
			lines = append(lines, found[1])
		}
		if strings.Join(lines, " ") != want || (r.code == 0) != (want == "") {
			t.Errorf("want errors on the lines %q of:\n%sgot %+v", want, text, r)
		}
	}
}
