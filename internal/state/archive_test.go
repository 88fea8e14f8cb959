package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var epoch = time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)

// newArchive has a record for each tag, named by its number and a day later than the one before.
func newArchive(t *testing.T, tags ...string) *Archive[string] {
	store := Open(t.TempDir(), nil)
	t.Cleanup(store.Close)
	a := OpenArchive[string](store, "notes")
	for i, tag := range tags {
		day := epoch.AddDate(0, 0, i)
		_, err := a.Put([]Archived[string]{{Record: fmt.Sprint(i), Name: fmt.Sprint("../", i), Alias: fmt.Sprint("alias", i), Start: day, End: day, Tag: tag}})
		check(t, err)
	}
	return a
}

func archived(t *testing.T, a *Archive[string], from string) string {
	var all []string
	for file, err := range a.Files(from) {
		check(t, err)
		record, err := a.Read(file)
		if errors.Is(err, errDamaged) {
			record = "damaged"
		}
		all = append(all, record)
	}
	return strings.Join(all, " ")
}

func TestAnArchivedRecordIsReplacedByOneOfItsName(t *testing.T) {
	a := newArchive(t, "a", "a", "a")
	later := epoch.AddDate(0, 0, 9)
	_, err := a.Put([]Archived[string]{{Record: "new", Name: "../0", Start: later, End: later, Tag: "a"}})
	check(t, errors.Join(err, a.Delete("../1")))
	byAlias, _ := a.Get("alias0")
	if _, err := a.Get("../1"); !errors.Is(err, fs.ErrNotExist) || byAlias != "new" || archived(t, a, "") != "2 new" || archived(t, a, Position(later, "../0")) != "new" {
		t.Errorf("got %q, %q and %v", archived(t, a, ""), byAlias, err)
	}
}

func TestDamageCostsAnArchiveOneRecord(t *testing.T) {
	a := newArchive(t, "a", "a", "a")
	content, err := os.ReadFile(a.linkPath("../1"))
	check(t, err)
	content[len(content)-5] ^= 1
	check(t, os.WriteFile(a.linkPath("../1"), content, 0o600))
	if got := archived(t, a, ""); got != "0 damaged 2" {
		t.Errorf("got %q", got)
	}
}

func TestPruningGoesByAgeThenByTagAndThenBySize(t *testing.T) {
	a := newArchive(t, "a", "a", "a", "greedy", "greedy", "greedy", "a")
	early, err := a.Prune(t.Context(), Retention{
		EndedAfter: epoch.Add(time.Hour),
		Bytes:      3 * blockBytes,
		TagBytes:   func(tag string) int64 { return map[string]int64{"a": 1 << 30, "greedy": blockBytes}[tag] },
	})
	check(t, err)
	links, _ := os.ReadDir(filepath.Join(a.dir, namesDir))
	if got := archived(t, a, ""); got != "2 5 6" || early != 3 || len(links) != 6 {
		t.Errorf("got %q, with %d removed early and %d links", got, early, len(links))
	}
}
