package state

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// blockBytes is the unit in which most file systems give out space.
const blockBytes = 4096

func diskSpace(size int64) int64 { return (size + blockBytes - 1) / blockBytes * blockBytes }

// Retention says what an archive keeps.
type Retention struct {
	// EndedAfter removes the records that ended earlier.
	EndedAfter time.Time
	// Bytes bounds the disk space of all records, and TagBytes that of one tag's.
	Bytes    int64
	TagBytes func(tag string) int64
}

// Prune removes the records that are too old, then the oldest of each tag that has too
// many, and then the oldest of all. It returns how many went for lack of room.
func (a *Archive[T]) Prune(ctx context.Context, r Retention) (early int, _ error) {
	byTag := map[string]int64{}
	aged, err := a.removeIf(ctx, func(tag string, info fs.FileInfo) bool {
		old := info.ModTime().Before(r.EndedAfter)
		if !old {
			byTag[tag] += diskSpace(info.Size())
		}
		return old
	})
	if err != nil {
		return 0, err
	}
	var total int64
	overQuota := false
	for tag, size := range byTag {
		total += size
		overQuota = overQuota || size > r.TagBytes(tag)
	}
	removeWhile := func(over func(tag string) bool) error {
		removed, err := a.removeIf(ctx, func(tag string, info fs.FileInfo) bool {
			if !over(tag) {
				return false
			}
			byTag[tag] -= diskSpace(info.Size())
			total -= diskSpace(info.Size())
			return true
		})
		early += removed
		return err
	}
	if overQuota {
		err = removeWhile(func(tag string) bool { return byTag[tag] > r.TagBytes(tag) })
	}
	if err == nil && total > r.Bytes {
		err = removeWhile(func(string) bool { return total > r.Bytes })
	}
	if err == nil && aged+early > 0 {
		err = a.removeDeadLinks(ctx)
	}
	return early, err
}

// DeleteTag removes every record that has a tag.
func (a *Archive[T]) DeleteTag(ctx context.Context, tag string) error {
	removed, err := a.removeIf(ctx, func(its string, _ fs.FileInfo) bool { return its == tag })
	if err != nil || removed == 0 {
		return err
	}
	return a.removeDeadLinks(ctx)
}

// removeIf removes the records that shouldRemove selects. It asks about the oldest first.
func (a *Archive[T]) removeIf(ctx context.Context, shouldRemove func(tag string, info fs.FileInfo) bool) (removed int, _ error) {
	for file, err := range a.Files("") {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return removed, err
		}
		info, err := os.Stat(file.path)
		if err != nil || !shouldRemove(file.Tag, info) {
			continue
		}
		if err := removeIfThere(file.path); err != nil {
			return removed, err
		}
		_ = os.Remove(filepath.Dir(file.path)) // succeeds once the day is empty
		removed++
	}
	return removed, nil
}

func (a *Archive[T]) removeDeadLinks(ctx context.Context) error {
	dir, err := os.Open(filepath.Join(a.dir, namesDir))
	if err != nil {
		return err
	}
	defer dir.Close()
	for ctx.Err() == nil {
		names, err := dir.Readdirnames(1024)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, name := range names {
			link := filepath.Join(dir.Name(), name)
			if _, err := os.Stat(link); errors.Is(err, fs.ErrNotExist) {
				_ = os.Remove(link) // one that stays finds nothing
			}
		}
	}
	return ctx.Err()
}
