package state

import (
	"errors"
	"fmt"
	"os"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// headerPages is the number of meta pages with which a bbolt file begins.
const headerPages = 2

// checkFile has bbolt check a file. Damage can crash or hang it, so it runs only
// in a child process, whose exit also releases what it opened.
func checkFile(f *os.File, size int64) error {
	if size == 0 {
		return errors.New("it is empty")
	}
	db, err := openReadOnly(f)
	if err != nil {
		return err
	}
	tx, err := db.Begin(false)
	if err != nil {
		return err
	}
	if tx.Size() > size {
		return errors.New("it has been cut short")
	}
	for page := range headerPages {
		if err := checkHeader(f, page, db.Info().PageSize); err != nil {
			return fmt.Errorf("header %d: %w", page, err)
		}
	}
	if err := <-tx.Check(); err != nil {
		return err
	}
	if err := checkFreePages(tx); err != nil {
		return err
	}
	// Check skips small tables. What matters here is that reading them ends: the
	// daemon reads them again, and reports any error then.
	_, _, _ = readRecords(tx)
	return nil
}

func openReadOnly(f *os.File) (*bolt.DB, error) {
	return bolt.Open(f.Name(), 0, &bolt.Options{
		ReadOnly: true,
		Timeout:  lockWait,
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return f, nil },
	})
}

// checkHeader has bbolt open a file that holds only one of the headers, twice.
// Given both, bbolt ignores a bad one, and so can lose the last commit in silence.
func checkHeader(f *os.File, page, pageSize int) error {
	header := make([]byte, pageSize)
	if _, err := f.ReadAt(header, int64(page*pageSize)); err != nil {
		return err
	}
	fd, err := unix.MemfdCreate("header", 0)
	if err != nil {
		return err
	}
	scratch := os.NewFile(uintptr(fd), "header")
	for range headerPages {
		if _, err := scratch.Write(header); err != nil {
			return err
		}
	}
	_, err = openReadOnly(scratch)
	return err
}

// checkFreePages finds what Check lets pass: a page that is listed as free, and
// is a header, a part of another page or beyond the file's end.
func checkFreePages(tx *bolt.Tx) error {
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	free := 0
	id := headerPages
	for id < pages {
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		id++
		if page.Type == "free" {
			free++
		} else {
			id += page.OverflowCount
		}
	}
	if id != pages || free != tx.DB().Stats().FreePageN {
		return errors.New("its list of free pages is wrong")
	}
	return nil
}
