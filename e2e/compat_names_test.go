package e2e

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/testenv"
)

var recordNames = flag.Bool("compat.record", false, "add new names to the lists in testdata/released; none is ever removed")

// nameSet holds the lines of a list of released names.
type nameSet map[string]bool

func (s nameSet) add(words ...string) { s[strings.Join(words, " ")] = true }

func (s nameSet) without(other nameSet) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(name string) bool { return other[name] })
}

func releasedPath(list string) string { return filepath.Join("testdata", "released", list+".txt") }

func releasedNames(t *testing.T, list string) nameSet {
	t.Helper()
	text, err := os.ReadFile(releasedPath(list))
	if err != nil {
		t.Fatal(err)
	}
	names := nameSet{}
	for line := range strings.Lines(string(text)) {
		names.add(strings.TrimSpace(line))
	}
	return names
}

func lost(released, present nameSet) error {
	if gone := released.without(present); len(gone) > 0 {
		return fmt.Errorf("these were released, and must stay as they are: %q", gone)
	}
	return nil
}

// wantOnlyGrowth also fails on a name that the list lacks, since nothing would guard it.
func wantOnlyGrowth(t *testing.T, list string, present nameSet) {
	t.Helper()
	released := releasedNames(t, list)
	if err := lost(released, present); err != nil {
		t.Error(err)
	}
	switch added := present.without(released); {
	case len(added) == 0:
	case *recordNames:
		maps.Copy(released, present)
		if err := os.WriteFile(releasedPath(list), []byte(strings.Join(released.without(nil), "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	default:
		t.Errorf("these are new; record them with `go test ./e2e -run Released -compat.record`: %q", added)
	}
}

var (
	declaredMetric = regexp.MustCompile(`\b(gauge|counter)\("(rdcd_\w+)"`)
	libraryMetric  = regexp.MustCompile(`^(go|process)_`)
	scrapedMetric  = regexp.MustCompile(`(?m)^# TYPE (\w+) (\w+)$`)
)

// declaredMetrics finds those that no one node shows all of, such as the faults.
func declaredMetrics(t *testing.T) nameSet {
	names := nameSet{}
	for _, f := range slices.Concat(field.All(), field.NIC()) {
		if f.Metric != "" {
			names.add(f.Metric, map[bool]string{true: "counter", false: "gauge"}[f.Kind == field.Counter])
		}
	}
	paths, _ := filepath.Glob(filepath.Join(testenv.Root(), "internal/server/metrics/*.go")) // the pattern is well formed
	for _, path := range slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
		code, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range declaredMetric.FindAllStringSubmatch(string(code), -1) {
			names.add(found[2], found[1])
		}
	}
	return names
}

func TestReleasedMetricsKeepTheirNamesAndTypes(t *testing.T) {
	for _, profile := range []string{"rdcd", "amd", "amd-prefixed", "rdc", "dcgm"} {
		t.Run(profile, func(t *testing.T) {
			list, present := "metrics-"+profile, nameSet{}
			if profile == "rdcd" {
				present = declaredMetrics(t)
			}
			d := start(t, "--demo", "--fields", "all", "--interval", "100ms", "--name-profiles", profile)
			// Some series need a second sample.
			d.eventually(func() error {
				page, err := d.get("/metrics")
				for _, found := range scrapedMetric.FindAllStringSubmatch(page, -1) {
					if name := found[1]; !libraryMetric.MatchString(name) && strings.HasPrefix(name, "rdcd_") == (profile == "rdcd") {
						present.add(name, found[2])
					}
				}
				return errors.Join(err, lost(releasedNames(t, list), present))
			})
			wantOnlyGrowth(t, list, present)
		})
	}
}

func TestReleasedFieldsKeepTheirIDsAndUnits(t *testing.T) {
	present := nameSet{}
	for _, f := range slices.Concat(field.All(), field.NIC()) {
		present.add(strings.TrimSpace(fmt.Sprintf("%s %d %s", f.Name, uint32(f.ID), f.Unit.Symbol)))
	}
	wantOnlyGrowth(t, "fields", present)
}

var (
	helpFlag     = regexp.MustCompile(`(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)`)
	helpCommands = regexp.MustCompile(`(?m)^.*Commands:\n((?:  .*\n)+)`)
	sampleKey    = regexp.MustCompile(`(?m)^#([\w-]+):`)
)

// addFlags adds a command, its flags, and those of the commands below it.
func addFlags(t *testing.T, names nameSet, command ...string) {
	help := run(t, slices.Concat(command[1:], []string{"--help"})...).stdout
	name := strings.Join(command, " ")
	names.add(name)
	for _, found := range helpFlag.FindAllStringSubmatch(help, -1) {
		names.add(name, found[2])
		if found[1] != "" {
			names.add(name, found[2], found[1])
		}
	}
	for _, section := range helpCommands.FindAllStringSubmatch(help, -1) {
		for line := range strings.Lines(section[1]) {
			if sub := strings.Fields(line)[0]; sub != "help" {
				addFlags(t, names, append(slices.Clone(command), sub)...)
			}
		}
	}
}

func TestReleasedCommandsAndFlagsRemain(t *testing.T) {
	present := nameSet{}
	addFlags(t, present, "rdcd")
	wantOnlyGrowth(t, "flags", present)
}

func TestReleasedConfigKeysRemain(t *testing.T) {
	dir, present := t.TempDir(), nameSet{}
	run(t, "manual", dir)
	for _, found := range sampleKey.FindAllStringSubmatch(string(readCertFile(t, dir, "rdcd.yaml")), -1) {
		present.add(found[1])
	}
	wantOnlyGrowth(t, "config", present)
}
