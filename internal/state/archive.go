package state

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// An archive has one compressed file for each record, in a directory for each
// day, and a link to it for each of its names:
//
//	2026-12-25/POSITION.TAG.json.gz
//	names/HASH -> ../2026-12-25/POSITION.TAG.json.gz
//
// So opening it reads nothing, finding a record reads one file, and damage costs
// only the record that it hits.

const (
	namesDir     = "names"
	recordSuffix = ".json.gz"
	draftName    = "draft"
	// maxRecordBytes bounds what a damaged file can unpack to.
	maxRecordBytes = 16 << 20
)

// Archive keeps records that no longer change, on the disk and not in memory.
// It may be read at any time, but has one writer at a time.
type Archive[T any] struct{ dir string }

// OpenArchive returns the archive of a name, or nil if the store lives in memory.
func OpenArchive[T any](s *Store, name string) *Archive[T] {
	status := s.Status()
	if !status.Persistent() {
		return nil
	}
	return &Archive[T]{filepath.Join(filepath.Dir(status.Path), name)}
}

// Archived is a record, with what it is filed under.
type Archived[T any] struct {
	Record T
	// Name is unique: a record replaces an earlier one of its name. Alias, if set, finds it too.
	Name, Alias string
	// Start orders the records, and End is when one begins to age.
	Start, End time.Time
	// Tag groups records. It has letters and digits only.
	Tag string
}

// Position is a record's place in an archive's order. Positions compare as text.
func Position(start time.Time, name string) string {
	return fmt.Sprintf("%019d-%s", max(0, start.UnixNano()), hashOf(name))
}

// PositionTime returns the start that a position was made from.
func PositionTime(position string) (time.Time, bool) {
	digits, _, _ := strings.Cut(position, "-")
	nanoseconds, err := strconv.ParseInt(digits, 10, 64)
	return time.Unix(0, nanoseconds), err == nil
}

// hashOf makes any name fit for a file.
func hashOf(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:12])
}

func dayOf(position string) string {
	start, _ := PositionTime(position)
	return start.UTC().Format(time.DateOnly)
}

func (a *Archive[T]) linkPath(name string) string {
	return filepath.Join(a.dir, namesDir, hashOf(name))
}

// Put stores records, and returns the disk space that they take. They are synced when it returns.
func (a *Archive[T]) Put(records []Archived[T]) (size int64, _ error) {
	changed := map[string]bool{filepath.Dir(a.dir): true, a.dir: true, filepath.Join(a.dir, namesDir): true}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	for _, r := range records {
		packed.Reset()
		packer.Reset(&packed)
		if err := errors.Join(json.NewEncoder(packer).Encode(r.Record), packer.Close()); err != nil {
			return size, err
		}
		position := Position(r.Start, r.Name)
		path := filepath.Join(dayOf(position), position+"."+r.Tag+recordSuffix)
		if err := a.write(path, packed.Bytes(), r.End); err != nil {
			return size, err
		}
		if err := a.linkNames(path, r.Name, r.Alias); err != nil {
			return size, err
		}
		changed[filepath.Join(a.dir, dayOf(position))] = true
		size += diskSpace(int64(packed.Len()))
	}
	for dir := range changed {
		if err := syncPath(dir); err != nil {
			return size, err
		}
	}
	return size, nil
}

func (a *Archive[T]) write(path string, content []byte, end time.Time) error {
	path = filepath.Join(a.dir, path)
	draft := filepath.Join(a.dir, draftName)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(draft, content, 0o600); err != nil {
		return err
	}
	if err := errors.Join(os.Chtimes(draft, end, end), syncPath(draft)); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// linkNames links a record's names to its file, and removes the record that had its name.
func (a *Archive[T]) linkNames(path, name, alias string) error {
	if err := os.MkdirAll(filepath.Join(a.dir, namesDir), 0o700); err != nil {
		return err
	}
	target := filepath.Join("..", path)
	if old, _ := os.Readlink(a.linkPath(name)); old != target {
		if err := a.Delete(name); err != nil {
			return err
		}
		if err := os.Symlink(target, a.linkPath(name)); err != nil {
			return err
		}
	}
	if alias == "" {
		return nil
	}
	if err := removeIfThere(a.linkPath(alias)); err != nil {
		return err
	}
	return os.Symlink(hashOf(name), a.linkPath(alias))
}

// Delete removes the record of a name, if there is one.
func (a *Archive[T]) Delete(name string) error {
	target, _ := os.Readlink(a.linkPath(name))
	if strings.HasSuffix(target, recordSuffix) {
		// The path is made afresh, so that no link can lead out of the archive.
		file := filepath.Base(target)
		day := filepath.Join(a.dir, dayOf(file))
		if err := removeIfThere(filepath.Join(day, file)); err != nil {
			return err
		}
		_ = syncPath(day) // it may have been pruned
	}
	return removeIfThere(a.linkPath(name))
}

// Get returns the record of a name or an alias. If there is none, the error is fs.ErrNotExist.
func (a *Archive[T]) Get(name string) (T, error) { return readArchived[T](a.linkPath(name)) }

// ArchiveFile is a record that has not been read yet.
type ArchiveFile struct {
	Position, Tag string
	path          string
}

// Read returns a file's record. If that was removed meanwhile, the error is fs.ErrNotExist.
func (a *Archive[T]) Read(f ArchiveFile) (T, error) { return readArchived[T](f.path) }

// End returns the record's end, or zero if it is gone.
func (f ArchiveFile) End() time.Time {
	info, err := os.Stat(f.path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Files yields the records in order, from a position on. It holds one day's list at a time.
func (a *Archive[T]) Files(from string) iter.Seq2[ArchiveFile, error] {
	return func(yield func(ArchiveFile, error) bool) {
		days, err := readDirIfThere(a.dir)
		if err != nil && !yield(ArchiveFile{}, err) {
			return
		}
		for _, day := range days {
			if !day.IsDir() || day.Name() == namesDir || day.Name() < dayOf(from) {
				continue
			}
			if !yieldDay(filepath.Join(a.dir, day.Name()), from, yield) {
				return
			}
		}
	}
}

func yieldDay(dir, from string, yield func(ArchiveFile, error) bool) bool {
	files, err := readDirIfThere(dir)
	if err != nil {
		return yield(ArchiveFile{}, err)
	}
	for _, file := range files {
		stem, isRecord := strings.CutSuffix(file.Name(), recordSuffix)
		position, tag, _ := strings.Cut(stem, ".")
		if isRecord && position >= from && !yield(ArchiveFile{position, tag, filepath.Join(dir, file.Name())}, nil) {
			return false
		}
	}
	return true
}

func readArchived[T any](path string) (record T, _ error) {
	f, err := os.Open(path)
	if err != nil {
		return record, err
	}
	defer f.Close()
	var text []byte
	unpacker, err := gzip.NewReader(f)
	if err == nil {
		// Reading to the end verifies the checksum.
		text, err = io.ReadAll(io.LimitReader(unpacker, maxRecordBytes))
	}
	if err == nil {
		err = json.Unmarshal(text, &record)
	}
	if err != nil {
		return record, fmt.Errorf("%s: %w: %w", path, errDamaged, err)
	}
	return record, nil
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func readDirIfThere(dir string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}
