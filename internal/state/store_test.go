package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rdcd/rdcd/internal/testenv"
)

func TestMain(m *testing.M) {
	RunCheckIfChild()
	m.Run()
}

var notes = Table[string]{Name: "notes"}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(s *Store, key, text string) error {
	return s.Update(func(tx *Tx) error { notes.Put(tx, key, text); return nil })
}

func wantNotes(t *testing.T, s *Store, condition Condition, want map[string]string) {
	t.Helper()
	if got, err := notes.All(s); err != nil || s.Status().Condition != condition || !maps.Equal(got, want) {
		t.Fatalf("got %d records, error %v and %+v; want %d and %s", len(got), err, s.Status(), len(want), condition)
	}
}

// churn makes random changes, enough to split and merge pages, and follows them in model.
func churn(t testing.TB, s *Store, random *rand.Rand, model map[string]string, deletions float64) {
	check(t, s.Update(func(tx *Tx) error {
		for range 150 {
			key := fmt.Sprint(strings.Repeat("k", 100), random.IntN(300))
			delete(model, key)
			if random.Float64() < deletions {
				notes.Delete(tx, key)
				continue
			}
			model[key] = strings.Repeat("x", random.IntN(1<<random.IntN(14)))
			notes.Put(tx, key, model[key])
		}
		return nil
	}))
}

func TestEveryFileThatTheStoreWritesIsReadBack(t *testing.T) {
	testenv.Slow(t)
	dir, random, model := t.TempDir(), rand.New(rand.NewPCG(1, 0)), map[string]string{}
	for round := range 80 {
		s := Open(dir, nil)
		wantNotes(t, s, Saved, model)
		churn(t, s, random, model, []float64{0.1, 0.5, 1, 0.97}[round/10%4])
		s.Close()
	}
}

func TestAFailedUpdateChangesNothing(t *testing.T) {
	for dir, condition := range map[string]Condition{"": NoDirectory, t.TempDir(): Saved} {
		s := Open(dir, nil)
		check(t, put(s, "a", "kept"))
		for _, fail := range []func(*Tx) error{
			func(*Tx) error { return errors.New("no") },
			func(tx *Tx) error { notes.Put(tx, "", "no key"); return nil },
			func(tx *Tx) error { Table[float64]{Name: "n"}.Put(tx, "n", math.NaN()); return nil },
		} {
			if s.Update(func(tx *Tx) error { notes.Delete(tx, "a"); return fail(tx) }) == nil {
				t.Error("the update succeeded")
			}
		}
		wantNotes(t, s, condition, map[string]string{"a": "kept"})
		s.Close()
	}
}

// writeLiteral makes a file without the store's own code.
func writeLiteral(t *testing.T, buckets map[string]map[string]string) (dir string) {
	dir = t.TempDir()
	db, err := bolt.Open(filepath.Join(dir, "state.db"), 0o600, nil)
	check(t, err)
	check(t, db.Update(func(tx *bolt.Tx) error {
		for name, records := range buckets {
			bucket, err := tx.CreateBucket([]byte(name))
			check(t, err)
			for key, record := range records {
				check(t, bucket.Put([]byte(key), []byte(record)))
			}
		}
		return nil
	}))
	check(t, db.Close())
	return dir
}

// Every later release must pass this as it stands.
func TestAFileOfVersionOneIsRead(t *testing.T) {
	s := Open(writeLiteral(t, map[string]map[string]string{
		".format": {"version": "1", "checksum": "2649847989744896042"},
		"notes":   {"a": `"one"`, "b": `"two"`},
	}), nil)
	defer s.Close()
	wantNotes(t, s, Saved, map[string]string{"a": "one", "b": "two"})
}

func contents(t testing.TB, dir string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, FileName))
	check(t, err)
	return content
}

func TestANewerOrForeignFileIsLeftAlone(t *testing.T) {
	for condition, buckets := range map[Condition]map[string]map[string]string{
		NewerFormat: {".format": {"version": "2"}},
		Damaged:     {"other": {"a": "b"}},
	} {
		dir := writeLiteral(t, buckets)
		before := contents(t, dir)
		s := Open(dir, nil)
		check(t, put(s, "a", "in memory"))
		wantNotes(t, s, condition, map[string]string{"a": "in memory"})
		s.Close()
		if !bytes.Equal(before, contents(t, dir)) {
			t.Errorf("%s: the file was changed", condition)
		}
	}
}

func validFile(t testing.TB) (content []byte, model map[string]string) {
	dir, random, model := t.TempDir(), rand.New(rand.NewPCG(2, 0)), map[string]string{}
	s := Open(dir, nil)
	churn(t, s, random, model, 0.5)
	churn(t, s, random, model, 0.5)
	s.Close()
	return bytes.TrimRight(contents(t, dir), "\x00"), model
}

func TestDamageIsReportedOrHarmless(t *testing.T) {
	testenv.Slow(t)
	valid, model := validFile(t)
	page := os.Getpagesize()
	valid = append(valid, make([]byte, 2*page-len(valid)%page)...)
	dir, seen := t.TempDir(), map[Condition]int{}
	for seed := range uint64(600) {
		random, content := rand.New(rand.NewPCG(seed, 0)), bytes.Clone(valid)
		somePage := func() []byte { return content[random.IntN(len(content)/page)*page:][:page] }
		switch seed % 6 {
		case 0:
			content = content[:random.IntN(len(content))*random.IntN(2)]
		case 1:
			clear(somePage())
		case 2:
			copy(somePage()[8:], somePage()[8:])
		case 3:
			content[random.IntN(len(content))] ^= 1 << random.IntN(8)
		default:
			somePage()[random.IntN(80)] ^= 1 << random.IntN(8)
		}
		check(t, os.WriteFile(filepath.Join(dir, FileName), content, 0o600))
		s := Open(dir, nil)
		seen[s.Status().Condition]++
		if s.Status().Persistent() {
			wantNotes(t, s, Saved, model)
		}
		check(t, put(s, "a", "more"))
		if s.Status().Condition == Damaged && !bytes.Equal(content, contents(t, dir)) {
			t.Fatalf("seed %d: the damaged file was changed", seed)
		}
		s.Close()
	}
	if seen[Damaged] < 100 || seen[Damaged]+seen[Saved] != 600 {
		t.Errorf("the outcomes are %v", seen)
	}
}

func TestAFileThatIsCutOrRemovedWhileInUseIsGivenUp(t *testing.T) {
	for _, harm := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 100) }} {
		s := Open(t.TempDir(), nil)
		check(t, put(s, "a", "one"))
		check(t, harm(s.Status().Path))
		if err := put(s, "b", "refused"); !errors.Is(err, ErrWrite) {
			t.Errorf("got %v", err)
		}
		if err := put(s, "b", "tried again"); !errors.Is(err, ErrWrite) {
			t.Errorf("the retry got %v", err)
		}
		wantNotes(t, s, Damaged, map[string]string{"a": "one"})
	}
}

func TestAFileThatIsTouchedWhileInUseIsKeptAndAnOlderCopyIsNot(t *testing.T) {
	dir := t.TempDir()
	s := Open(dir, nil)
	defer s.Close()
	path := s.Status().Path
	older := contents(t, dir)
	check(t, put(s, "a", "one"))
	check(t, os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
	check(t, put(s, "b", "two"))
	wantNotes(t, s, Saved, map[string]string{"a": "one", "b": "two"})

	check(t, os.WriteFile(path, older, 0o600))
	check(t, os.Chtimes(path, time.Time{}, time.Unix(2, 0)))
	if err := put(s, "c", "refused"); !errors.Is(err, ErrWrite) {
		t.Errorf("got %v", err)
	}
	wantNotes(t, s, Damaged, map[string]string{"a": "one", "b": "two"})
}

func TestANewerFileThatIsCopiedInWhileInUseIsLoggedAsARefusal(t *testing.T) {
	core, logs := observer.New(zap.ErrorLevel)
	s := Open(t.TempDir(), zap.New(core))
	defer s.Close()
	path := s.Status().Path
	newer := writeLiteral(t, map[string]map[string]string{".format": {"version": "2"}})
	check(t, os.WriteFile(path, contents(t, newer), 0o600))
	check(t, os.Chtimes(path, time.Time{}, time.Unix(1, 0)))
	if err := put(s, "a", "refused"); !errors.Is(err, ErrWrite) {
		t.Errorf("got %v", err)
	}
	wantNotes(t, s, NewerFormat, nil)
	if all := logs.All(); len(all) != 1 || all[0].Message != "refusing changes of state" {
		t.Errorf("the log has %v", all)
	}
}

func openDamaged(t *testing.T, content []byte, wantCause string) {
	t.Helper()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, FileName), content, 0o600))
	s := Open(dir, nil)
	defer s.Close()
	if got := s.Status(); got.Condition != Damaged || !strings.Contains(got.Cause, wantCause) {
		t.Errorf("got %+v, want damage with %q", got, wantCause)
	}
}

func TestABadHeaderIsDamageAndNotASilentStepBack(t *testing.T) {
	dir := t.TempDir()
	s := Open(dir, nil)
	check(t, put(s, "a", "one"))
	s.Close()
	for page := range headerPages {
		content := contents(t, dir)
		clear(content[page*os.Getpagesize():][:os.Getpagesize()])
		openDamaged(t, content, fmt.Sprint("header ", page))
	}
}

func TestALoopInASmallTableIsStoppedByTheMemoryLimit(t *testing.T) {
	dir := t.TempDir()
	s := Open(dir, nil)
	check(t, put(s, "a", "one"))
	s.Close()
	// A small table's page follows its name and a header, and bbolt's own check
	// skips it. Make that page a branch whose first child is itself.
	const bucketHeader, kindOffset, childOffset, branch = 16, 8, 24, 1
	content := contents(t, dir)
	page := content[bytes.Index(content, []byte(notes.Name))+len(notes.Name)+bucketHeader:]
	binary.NativeEndian.PutUint16(page[kindOffset:], branch)
	binary.NativeEndian.PutUint64(page[childOffset:], 0)
	openDamaged(t, content, "MiB of memory")
}

func TestAFileThatAnotherProgramHasOpenIsLocked(t *testing.T) {
	testenv.Slow(t)
	dir := t.TempDir()
	db, err := bolt.Open(filepath.Join(dir, FileName), 0o600, nil)
	check(t, err)
	defer db.Close()
	wantNotes(t, Open(dir, nil), Locked, nil)
}
