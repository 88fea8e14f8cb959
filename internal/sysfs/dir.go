package sysfs

import (
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// timestampResolution is at least one tick of a file system's clock. A second
// change within one tick leaves the timestamps as they were.
const timestampResolution = 50 * time.Millisecond

// Dir is a directory of a Tree.
type Dir struct {
	tree   *Tree
	parent *Dir
	path   string

	version uint64
	opened  bool   // an open has been tried
	checked uint64 // the last pass that checked for changes
	fd      int
	stamp   stamp
	// stable is set if any later change will show: in the stamp of an open
	// directory, or in the parent of a missing one.
	stable bool

	names   []string
	listed  bool
	files   map[string]*File
	subdirs map[string]*Dir
}

// stamp is the part of a directory's status that changes with its entries.
type stamp struct {
	modified, changed unix.Timespec
	links             uint64
}

// Path returns the directory's path.
func (d *Dir) Path() string { return d.path }

// Sub returns a subdirectory, which need not exist.
func (d *Dir) Sub(name string) *Dir {
	child := d.subdirs[name]
	if child == nil {
		if d.subdirs == nil {
			d.subdirs = map[string]*Dir{}
		}
		child = &Dir{tree: d.tree, parent: d, path: filepath.Join(d.path, name), fd: closed}
		d.subdirs[name] = child
	}
	return child
}

// Version returns a number that changes whenever the directory's entries may have.
func (d *Dir) Version() uint64 {
	d.refresh()
	return d.version
}

// Missing reports whether the directory does not exist. One that cannot be
// opened for another reason is not missing.
func (d *Dir) Missing() bool {
	d.refresh()
	return d.fd == closed && d.stable
}

// List returns the names in the directory, sorted, or none if it cannot be read.
func (d *Dir) List() []string {
	d.refresh()
	if d.fd != closed && !d.listed {
		var err error
		d.names, err = List(d.path)
		d.listed = err == nil
	}
	return d.names
}

// Prune forgets the subdirectories that are gone, for a directory whose entries
// keep getting new names. Values that Sub returned for them must not be used again.
func (d *Dir) Prune() {
	names := d.List()
	maps.DeleteFunc(d.subdirs, func(name string, child *Dir) bool {
		if slices.Contains(names, name) {
			return false
		}
		child.close()
		return true
	})
}

// refresh opens the directory again if it may have changed. It checks once in a pass.
func (d *Dir) refresh() {
	if d.checked == d.tree.pass && d.opened {
		return
	}
	if d.parent != nil {
		d.parent.refresh()
	}
	d.checked = d.tree.pass
	if d.opened && d.outdated() {
		d.close()
	}
	if !d.opened {
		d.open()
	}
}

func (d *Dir) outdated() bool {
	switch {
	case !d.stable:
		return true
	case d.fd == closed:
		return d.parent == nil // otherwise the parent changes when it appears
	default:
		return d.currentStamp() != d.stamp
	}
}

func (d *Dir) currentStamp() stamp {
	var st unix.Stat_t
	if unix.Fstat(d.fd, &st) != nil {
		return stamp{}
	}
	return stamp{st.Mtim, st.Ctim, uint64(st.Nlink)} //nolint:unconvert // 32 bits on arm64
}

func (d *Dir) open() {
	d.opened = true
	fd, err := unix.Open(d.path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		d.stable = Errno(err) == unix.ENOENT
		return
	}
	d.version++
	d.fd = fd
	d.stamp = d.currentStamp()
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME, &now) // cannot fail for this clock
	d.stable = time.Duration(now.Nano()-d.stamp.changed.Nano()).Abs() > timestampResolution
}

func (d *Dir) close() {
	for _, file := range d.files {
		file.close()
	}
	for _, child := range d.subdirs {
		child.close()
	}
	if d.fd != closed {
		d.version++
		_ = unix.Close(d.fd) // nothing was written
	}
	d.fd = closed
	d.opened = false
	d.listed = false
	d.names = nil
}
