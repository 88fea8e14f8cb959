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
	path     string
	dir      *os.File // locked while it is open
	db       *bolt.DB
	sum      uint64
	lastStat fs.FileInfo // the file as this process last left it
}

func newFile(dir string) *file { return &file{path: filepath.Join(dir, FileName)} }

// open returns the records. It writes to no file that exists.
func (f *file) open() (tables, error) {
	if err := f.lockDirectory(); err != nil {
		return nil, err
	}
	_, err := os.Lstat(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = f.create()
	} else {
		err = checkInChild(f.path)
	}
	if err != nil {
		return nil, err
	}
	return f.load()
}

// load opens a file that is new or has been checked, and reads its records.
func (f *file) load() (records tables, err error) {
	err = guard(func() (err error) {
		f.db, err = bolt.Open(f.path, 0o600, &bolt.Options{Timeout: lockWait})
		if err != nil {
			return err
		}
		return f.db.View(func(tx *bolt.Tx) (err error) {
			records, f.sum, err = readRecords(tx)
			return err
		})
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errLocked
	case err != nil:
		return nil, err
	}
	f.lastStat, err = os.Stat(f.path)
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

// readRecords returns the records and their checksum, which it verifies.
func readRecords(tx *bolt.Tx) (records tables, sum uint64, err error) {
	format := tx.Bucket(formatBucket)
	if format == nil {
		return nil, 0, fmt.Errorf("%w, or not rdcd's: it has no format version", errDamaged)
	}
	version, err := strconv.ParseUint(string(format.Get(versionKey)), 10, 32)
	switch {
	case err != nil || version == 0:
		return nil, 0, fmt.Errorf("%w: its format version is unreadable", errDamaged)
	case version > FormatVersion:
		return nil, 0, fmt.Errorf("%w: its format is %d, and this release reads up to %d", errNewer, version, FormatVersion)
	}
	records = tables{}
	err = tx.ForEach(func(table []byte, bucket *bolt.Bucket) error {
		if bucket == nil {
			return fmt.Errorf("%w: %q is not a table", errDamaged, table)
		}
		if bytes.Equal(table, formatBucket) {
			return nil
		}
		return bucket.ForEach(func(key, record []byte) error {
			sum += recordSum(table, key, record)
			records.apply(change{string(table), string(key), bytes.Clone(record)})
			return nil
		})
	})
	if err == nil && !bytes.Equal(format.Get(checksumKey), decimal(sum)) {
		err = fmt.Errorf("%w: its records do not match their checksum", errDamaged)
	}
	return records, sum, err
}

// write commits changes and syncs. After errDamaged the file must not be used.
func (f *file) write(changes []change) error {
	if err := f.checkUnchanged(); err != nil {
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
		f.lastStat = info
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

// checkUnchanged detects what other programs did to the file since the last write.
func (f *file) checkUnchanged() error {
	info, err := os.Stat(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && !os.SameFile(info, f.lastStat):
		return fmt.Errorf("%w: it was removed or replaced while in use", errDamaged)
	case err != nil:
		return err
	case info.Size() != f.lastStat.Size() || !info.ModTime().Equal(f.lastStat.ModTime()):
		return f.reopen()
	}
	return nil
}

// reopen checks the file as at a start, and that it still has the same records.
func (f *file) reopen() error {
	_ = guard(f.db.Close) // the check needs bbolt's lock; the directory's lock stays
	if err := checkInChild(f.path); err != nil {
		return err
	}
	before := f.sum
	if _, err := f.load(); err != nil {
		return fmt.Errorf("%w: it was changed while in use: %w", errDamaged, err)
	}
	if f.sum != before {
		return fmt.Errorf("%w: its records were changed while in use", errDamaged)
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
