package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
)

// bbolt trusts its file. A damaged page can send it round a loop until memory or
// the stack runs out, which no recover catches, and its own check runs in a
// goroutine that a caller cannot guard. So the pages are checked here first.

// The layout of bbolt's format 2.
const (
	pageHeaderBytes = 16 // id uint64; kind, count uint16; overflow uint32
	elementBytes    = 16
	bucketBytes     = 16 // root page, sequence uint64
	metaBytes       = 64
	metaMagic       = 0xED0CDAED
	metaVersion     = 2

	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freelistPage = 0x10
	bucketFlag   = 0x01
	longFreelist = 0xFFFF // the count is in the first entry

	minPageBytes = 1 << 10
	maxDepth     = 32
)

var order = binary.NativeEndian

// meta is the head of one commit.
type meta struct {
	pageBytes, root, freelist, pages, commit uint64
}

// pageCheck walks the pages of a commit, each of which must be met exactly once.
type pageCheck struct {
	meta
	file io.ReaderAt
	seen []bool
}

// checkPages returns an error unless the file at path is sound in structure.
func checkPages(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := checkStructure(f, uint64(info.Size())); err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return nil
}

func checkStructure(file io.ReaderAt, size uint64) error {
	// bbolt falls back on the other head if one is bad, and so loses a commit in silence.
	newest, err := readMeta(file, 0, 0)
	if err != nil {
		return err
	}
	other, err := readMeta(file, 1, newest.pageBytes)
	if err != nil {
		return err
	}
	if other.commit > newest.commit {
		newest = other
	}
	if newest.pages < 2 || newest.pages > size/newest.pageBytes {
		return errors.New("it has been cut short")
	}
	c := pageCheck{meta: newest, file: file, seen: make([]bool, newest.pages)}
	c.seen[0], c.seen[1] = true, true
	if _, err := c.tree(c.root, 0); err != nil {
		return err
	}
	if err := c.freePages(); err != nil {
		return err
	}
	for id, seen := range c.seen {
		if !seen {
			return fmt.Errorf("page %d is lost", id)
		}
	}
	return nil
}

func readMeta(file io.ReaderAt, id, pageBytes uint64) (meta, error) {
	page := make([]byte, pageHeaderBytes+metaBytes)
	if _, err := file.ReadAt(page, int64(id*pageBytes)); err != nil {
		return meta{}, fmt.Errorf("header %d cannot be read: %w", id, err)
	}
	b := page[pageHeaderBytes:]
	sum := fnv.New64a()
	sum.Write(b[:56])
	m := meta{uint64(order.Uint32(b[8:])), order.Uint64(b[16:]), order.Uint64(b[32:]), order.Uint64(b[40:]), order.Uint64(b[48:])}
	if order.Uint64(page) != id || order.Uint16(page[8:]) != metaPage || order.Uint32(b) != metaMagic ||
		order.Uint32(b[4:]) != metaVersion || order.Uint64(b[56:]) != sum.Sum64() || m.pageBytes < minPageBytes {
		return meta{}, fmt.Errorf("header %d is not valid", id)
	}
	return m, nil
}

func (c *pageCheck) claim(id uint64) error {
	if id >= c.pages || c.seen[id] {
		return fmt.Errorf("page %d is out of range or used twice", id)
	}
	c.seen[id] = true
	return nil
}

// page claims and reads a page, with those into which it overflows.
func (c *pageCheck) page(id uint64) ([]byte, error) {
	if err := c.claim(id); err != nil {
		return nil, err
	}
	header := make([]byte, pageHeaderBytes)
	if _, err := c.file.ReadAt(header, int64(id*c.pageBytes)); err != nil {
		return nil, err
	}
	if order.Uint64(header) != id {
		return nil, fmt.Errorf("page %d has another's number", id)
	}
	overflow := uint64(order.Uint32(header[12:]))
	for i := range overflow {
		if err := c.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	page := make([]byte, (1+overflow)*c.pageBytes)
	_, err := c.file.ReadAt(page, int64(id*c.pageBytes))
	return page, err
}

// tree checks the pages under id, and returns their first key.
func (c *pageCheck) tree(id uint64, depth int) (first []byte, err error) {
	page, err := c.page(id)
	if err != nil {
		return nil, err
	}
	return c.node(page, depth)
}

var errNode = errors.New("a page of records is malformed")

func (c *pageCheck) node(page []byte, depth int) (first []byte, err error) {
	if len(page) < pageHeaderBytes || depth > maxDepth {
		return nil, errNode
	}
	kind, count := order.Uint16(page[8:]), int(order.Uint16(page[10:]))
	if kind != leafPage && (kind != branchPage || count == 0) || pageHeaderBytes+count*elementBytes > len(page) {
		return nil, errNode
	}
	element := c.leafElement
	if kind == branchPage {
		element = c.branchElement
	}
	var previous []byte
	for i := range count {
		key, err := element(page[pageHeaderBytes+i*elementBytes:], depth)
		if err != nil {
			return nil, err
		}
		if bytes.Compare(key, previous) <= 0 {
			return nil, errNode
		}
		if previous = key; i == 0 {
			first = key
		}
	}
	return first, nil
}

// branchElement checks the element at the start of e, and returns its key.
func (c *pageCheck) branchElement(e []byte, depth int) ([]byte, error) {
	start := uint64(order.Uint32(e))
	end := start + uint64(order.Uint32(e[4:]))
	if end > uint64(len(e)) {
		return nil, errNode
	}
	first, err := c.tree(order.Uint64(e[8:]), depth+1)
	if err == nil && !bytes.Equal(first, e[start:end]) {
		err = errNode
	}
	return first, err
}

// leafElement checks the element at the start of e, and returns its key.
func (c *pageCheck) leafElement(e []byte, depth int) (key []byte, err error) {
	flags, start := order.Uint32(e), uint64(order.Uint32(e[4:]))
	middle := start + uint64(order.Uint32(e[8:]))
	end := middle + uint64(order.Uint32(e[12:]))
	if end > uint64(len(e)) || flags > bucketFlag {
		return nil, errNode
	}
	switch value := e[middle:end]; {
	case flags != bucketFlag:
	case len(value) < bucketBytes:
		err = errNode
	case order.Uint64(value) == 0: // a small bucket's page lies within the value
		_, err = c.node(value[bucketBytes:], depth+1)
	default:
		_, err = c.tree(order.Uint64(value), depth+1)
	}
	return e[start:middle], err
}

func (c *pageCheck) freePages() error {
	page, err := c.page(c.freelist)
	if err != nil {
		return err
	}
	count, ids := uint64(order.Uint16(page[10:])), page[pageHeaderBytes:]
	if count == longFreelist {
		count, ids = order.Uint64(ids), ids[8:]
	}
	if order.Uint16(page[8:]) != freelistPage || count > uint64(len(ids)/8) {
		return errors.New("the list of free pages is malformed")
	}
	for i := range count {
		if err := c.claim(order.Uint64(ids[8*i:])); err != nil {
			return err
		}
	}
	return nil
}
