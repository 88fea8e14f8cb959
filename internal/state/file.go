package state

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc64"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	// FileName is the name of the file in the state directory.
	FileName = "state.db"
	// FormatVersion is the newest format that this release reads, and the one it
	// writes. A new table or JSON member does not change it.
	FormatVersion = 1

	// lockWait covers a predecessor that was killed and has yet to exit.
	lockWait = time.Second
	lockPoll = 20 * time.Millisecond
)

// Each table is a bucket. This one describes the file, in decimal text.
var (
	formatBucket = []byte(".format")
	versionKey   = []byte("version")
	checksumKey  = []byte("checksum")
)

var (
	errLocked  = errors.New("another process is using it")
	errDamaged = errors.New("the file is damaged")
	errNewer   = errors.New("a newer rdcd wrote it")
)

var crcTable = crc64.MakeTable(crc64.ECMA)

// recordSum is a record's share of the file's checksum, which is the sum of them.
// bbolt checksums no data, so a flipped bit would pass as another number.
func recordSum(table, key, record []byte) uint64 {
	return crc64.Checksum(bytes.Join([][]byte{table, key, record}, []byte{0}), crcTable)
}

// file is the bbolt file of a state directory.
type file struct {
	path string
	dir  *os.File // locked while it is open
	db   *bolt.DB
	sum  uint64
	left fs.FileInfo // the file as this process last left it
}

func newFile(dir string) *file { return &file{path: filepath.Join(dir, FileName)} }

// open returns the records. It writes to no file that exists.
func (f *file) open() (records tables, err error) {
	if err := f.lockDirectory(); err != nil {
		return nil, err
	}
	if _, err := os.Lstat(f.path); errors.Is(err, fs.ErrNotExist) {
		if err := f.create(); err != nil {
			return nil, err
		}
	}
	if err := checkPages(f.path); err != nil {
		return nil, err
	}
	err = guard(func() (err error) {
		if f.db, err = bolt.Open(f.path, 0o600, &bolt.Options{Timeout: lockWait}); err != nil {
			return err
		}
		return f.db.View(func(tx *bolt.Tx) (err error) {
			records, err = f.read(tx)
			return err
		})
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errLocked
	case err != nil:
		return nil, err
	}
	f.left, err = os.Stat(f.path)
	return records, err
}

// lockDirectory keeps other daemons from the file, even before it exists.
func (f *file) lockDirectory() (err error) {
	dir := filepath.Dir(f.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if f.dir, err = os.Open(dir); err != nil {
		return err
	}
	for deadline := time.Now().Add(lockWait); time.Now().Before(deadline); time.Sleep(lockPoll) {
		// Where a directory cannot be locked at all, bbolt's lock on the file remains.
		if err := syscall.Flock(int(f.dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil
		}
	}
	return errLocked
}

// create makes the file under another name, so that a crash leaves no half of one.
func (f *file) create() error {
	draft := f.path + ".new"
	_ = os.Remove(draft)
	defer os.Remove(draft)
	db, err := bolt.Open(draft, 0o600, &bolt.Options{Timeout: lockWait})
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		format, err := tx.CreateBucket(formatBucket)
		if err != nil {
			return err
		}
		return errors.Join(format.Put(versionKey, decimal(FormatVersion)), format.Put(checksumKey, decimal(0)))
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft, f.path); err != nil {
		return err
	}
	return f.dir.Sync()
}

func decimal(n uint64) []byte { return strconv.AppendUint(nil, n, 10) }

func (f *file) read(tx *bolt.Tx) (tables, error) {
	format := tx.Bucket(formatBucket)
	if format == nil {
		return nil, fmt.Errorf("%w, or not rdcd's: it has no format version", errDamaged)
	}
	switch version, err := strconv.ParseUint(string(format.Get(versionKey)), 10, 32); {
	case err != nil || version == 0:
		return nil, fmt.Errorf("%w: its format version is unreadable", errDamaged)
	case version > FormatVersion:
		return nil, fmt.Errorf("%w: its format is %d, and this release reads up to %d", errNewer, version, FormatVersion)
	}
	records := tables{}
	err := tx.ForEach(func(table []byte, bucket *bolt.Bucket) error {
		if bucket == nil {
			return fmt.Errorf("%w: %q is not a table", errDamaged, table)
		}
		if bytes.Equal(table, formatBucket) {
			return nil
		}
		return bucket.ForEach(func(key, record []byte) error {
			f.sum += recordSum(table, key, record)
			records.apply(change{string(table), string(key), bytes.Clone(record)})
			return nil
		})
	})
	if err == nil && !bytes.Equal(format.Get(checksumKey), decimal(f.sum)) {
		err = fmt.Errorf("%w: its records do not match their checksum", errDamaged)
	}
	return records, err
}

// write commits changes and syncs. After errDamaged the file must not be used.
func (f *file) write(changes []change) error {
	if err := f.checkUndisturbed(); err != nil {
		return err
	}
	sum := f.sum
	err := guard(func() error {
		return f.db.Update(func(tx *bolt.Tx) error {
			for _, c := range changes {
				difference, err := c.write(tx)
				if err != nil {
					return err
				}
				sum += difference
			}
			return tx.Bucket(formatBucket).Put(checksumKey, decimal(sum))
		})
	})
	if err == nil {
		f.sum = sum
	}
	if info, err := os.Stat(f.path); err == nil {
		f.left = info
	}
	return err
}

// write makes the change, and returns what it adds to the file's checksum.
func (c change) write(tx *bolt.Tx) (difference uint64, err error) {
	table, key := []byte(c.table), []byte(c.key)
	bucket, err := tx.CreateBucketIfNotExists(table)
	if err != nil {
		return 0, err
	}
	if old := bucket.Get(key); old != nil {
		difference -= recordSum(table, key, old)
	}
	if c.record == nil {
		return difference, bucket.Delete(key)
	}
	return difference + recordSum(table, key, c.record), bucket.Put(key, c.record)
}

// checkUndisturbed notices what others did to the file since the last write.
func (f *file) checkUndisturbed() error {
	switch info, err := os.Stat(f.path); {
	case errors.Is(err, fs.ErrNotExist), err == nil && !os.SameFile(info, f.left):
		return fmt.Errorf("%w: it was removed or replaced while in use", errDamaged)
	case err != nil:
		return err
	case info.Size() != f.left.Size() || !info.ModTime().Equal(f.left.ModTime()):
		return checkPages(f.path)
	}
	return nil
}

// guard turns bbolt's panics, and faults in its mapping of the file, into errors.
func guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errDamaged, cause)
		}
	}()
	return fn()
}

func (f *file) close() {
	if f.db != nil {
		_ = guard(f.db.Close) // every commit was synced
	}
	if f.dir != nil {
		f.dir.Close()
	}
}
