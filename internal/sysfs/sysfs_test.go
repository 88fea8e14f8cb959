package sysfs

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func TestAChangeShowsInTheNextPass(t *testing.T) {
	root := t.TempDir()
	path := filepath.Join(root, "hwmon/power")
	tree := NewTree(root)
	defer tree.Close()
	read := func() *File {
		tree.Begin()
		return tree.Root().Sub("hwmon").Read("power", Text)
	}
	for _, step := range []struct {
		name   string
		change func()
		want   string
	}{
		{"created", func() { write(t, path, "1\n") }, "1"},
		{"rewritten", func() { write(t, path, " 2\n\x00\x00") }, "2"},
		{"replaced", func() { must(t, os.Remove(path)); write(t, path, "3") }, "3"},
		{"removed", func() { must(t, os.Remove(path)) }, ""},
		{"back", func() { write(t, path, "4\n") }, "4"},
		{"its directory removed", func() { must(t, os.RemoveAll(filepath.Dir(path))) }, ""},
	} {
		time.Sleep(timestampResolution + 10*time.Millisecond) // the file system's clock cannot be faked
		read()
		step.change()
		if f := read(); string(f.Data) != step.want || (f.Errno == unix.ENOENT) != (step.want == "") {
			t.Errorf("%s: got %q, %v; want %q", step.name, f.Data, f.Errno, step.want)
		}
	}
}

func TestAnAttributeAddedWithoutATimestampIsFoundOnExpiry(t *testing.T) {
	// Creating a link's target leaves the link's directory untouched.
	root := t.TempDir()
	target := filepath.Join(t.TempDir(), "target")
	must(t, os.Symlink(target, filepath.Join(root, "late")))
	time.Sleep(2 * timestampResolution)
	synctest.Test(t, func(t *testing.T) {
		tree := NewTree(root)
		defer tree.Close()
		read := func() unix.Errno {
			tree.Begin()
			return tree.Root().Read("late", Text).Errno
		}
		read()
		write(t, target, "1\n")
		early := read()
		time.Sleep(minTTL)
		if late := read(); early != unix.ENOENT || late != 0 {
			t.Errorf("got %q and then %q", early, late)
		}
	})
}

func TestTruncatedTextsAreMarked(t *testing.T) {
	root := t.TempDir()
	tree := NewTree(root)
	defer tree.Close()
	for _, step := range []struct {
		text      string
		truncated bool
	}{{"14", false}, {"1400\n", false}, {"14", true}, {"1400", false}, {"15", false}, {strings.Repeat("7", pageSize-1), true}} {
		write(t, filepath.Join(root, "power"), step.text)
		tree.Begin()
		if got := tree.Root().Read("power", Text).Truncated; got != step.truncated {
			t.Errorf("%.10q: truncated is %v", step.text, got)
		}
	}
}

func TestReadFileReadsToTheEndWithinItsBound(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pages")
	long := strings.Repeat("x", 3*pageSize)
	write(t, path, long+"\n")
	if text, err := ReadText(path); text != long || err != nil {
		t.Errorf("got %d bytes, %v", len(text), err)
	}
	must(t, os.Truncate(path, maxSize+1))
	if _, err := ReadFile(path); !errors.Is(err, unix.EFBIG) {
		t.Errorf("an oversized file gave %v", err)
	}
}

func TestABlockedReadIsNotRepeatedUntilItReturns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "class")
	must(t, unix.Mkfifo(path, 0o644))
	short, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	for _, ctx := range []context.Context{short, t.Context()} {
		if _, err := ReadFileContext(ctx, path); !errors.Is(err, ErrBlocked) {
			t.Fatalf("got %v", err)
		}
	}
	writer, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer writer.Close()
	must(t, os.Remove(path))
	write(t, path, "1\n")
	testenv.Eventually(t, func() error {
		_, err := ReadFileContext(t.Context(), path)
		return err
	})
}

func TestABlockedCallIsWaitedForOnceAndNotStartedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		calls := 0
		call := NewAsyncCall(t.Context(), func() int { <-release; calls++; return calls }, func() {})
		began := time.Now()
		for range 3 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			call.Start()
			if _, ok := call.Wait(ctx); ok {
				t.Error("a blocked call has a result")
			}
			cancel()
		}
		close(release)
		synctest.Wait()
		if n, _ := call.Wait(t.Context()); n != 1 || time.Since(began) != time.Second {
			t.Errorf("%d calls in %v, want 1 in 1s", n, time.Since(began))
		}
	})
}
