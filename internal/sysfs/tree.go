// Package sysfs reads the kernel's attribute files. ReadFile and its relatives
// read a file once. A Tree polls the same files many times, at the cost of one
// pread for each file and one fstat for each directory.
//
// A Tree keeps descriptors open and remembers which files are missing. Three
// checks, the same on every file system, keep that knowledge current:
//
//   - A directory whose timestamps or link count changed is opened again.
//   - A file whose descriptor gives ENODEV, because the kernel removed the
//     attribute, is opened again.
//   - Everything expires after a while, because sysfs adds an attribute without
//     touching its directory.
//
// A read can block in the driver, and nothing can interrupt it. Give files that
// must not delay each other separate Trees, and use AsyncCall or
// ReadFileContext where the caller must not wait.
package sysfs

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	pageSize = 4096
	closed   = -1

	// A Tree's cache lasts minTTL at first, while the driver may still be adding
	// files, and twice as long after each expiry.
	minTTL = 2 * time.Second
	maxTTL = 10 * time.Minute
)

// Tree holds the open files below one directory. It works in passes, and reads
// each file at most once in a pass. It is not safe for concurrent use.
type Tree struct {
	// OnError, if set, is called for each failed read.
	OnError func(dir, name string, errno unix.Errno)

	root    Dir
	pass    uint64
	now     time.Time
	ttl     time.Duration
	expiry  time.Time
	scratch [pageSize]byte
}

// NewTree returns a Tree for a directory, which need not exist yet.
func NewTree(path string) *Tree {
	t := &Tree{}
	t.root = Dir{tree: t, path: path, fd: closed}
	return t
}

// Root returns the top directory.
func (t *Tree) Root() *Dir { return &t.root }

// Begin starts a pass. Call it before the first read.
func (t *Tree) Begin() {
	t.pass++
	t.now = time.Now()
	if !t.now.Before(t.expiry) {
		t.root.close()
		t.ttl = min(max(2*t.ttl, minTTL), maxTTL)
		t.expiry = t.now.Add(t.ttl)
	}
}

// Pass returns the number of the current pass, counting from 1.
func (t *Tree) Pass() uint64 { return t.pass }

// Now returns the time at which the current pass began.
func (t *Tree) Now() time.Time { return t.now }

// Close closes every descriptor and forgets which files are missing. The Tree
// can be used again.
func (t *Tree) Close() {
	t.root.close()
	t.expire()
}

// expire makes the next pass open everything again.
func (t *Tree) expire() {
	t.ttl = 0
	t.expiry = time.Time{}
}
