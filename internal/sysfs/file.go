package sysfs

import (
	"bytes"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Format says how a file is read.
type Format uint8

const (
	// Text is one page at most, without NUL bytes and surrounding white space.
	Text Format = iota
	// LongText is Text, read to its end.
	LongText
	// Binary is one page at most, unchanged.
	Binary
)

// maxSize bounds a file. It is room for 140,000 lines of amdgpu's bad pages.
const maxSize = 4 << 20

// File is what reading a file gave. It is valid until the next pass.
type File struct {
	Name string
	Data []byte
	// Errno is 0 after a successful read.
	Errno unix.Errno
	// Truncated marks a text that lacks its end. The first digits of a number
	// would pass for a smaller number.
	Truncated bool

	fd     int
	pass   uint64
	buffer []byte
	// complete is the last text that ended in a newline.
	complete []byte
}

// Read returns the named file as it is in this pass.
func (d *Dir) Read(name string, format Format) *File {
	d.refresh()
	f := d.files[name]
	if f == nil {
		if d.files == nil {
			d.files = map[string]*File{}
		}
		f = &File{Name: name, fd: closed}
		d.files[name] = f
	}
	// A missing file stays missing until its directory is opened again.
	if f.pass != d.tree.pass && f.Errno != unix.ENOENT {
		f.update(d, format)
	}
	return f
}

func (f *File) update(d *Dir, format Format) {
	f.pass = d.tree.pass
	f.Data = nil
	f.Truncated = false
	f.Errno = f.fill(d, format)
	if f.Errno == unix.ENODEV {
		// The attribute was removed, and probably its neighbours too. Another may have its name.
		d.tree.expire()
		f.close()
		if f.fill(d, format) != 0 {
			f.Errno = unix.ENODEV
		}
	}
	switch {
	case f.Errno != 0:
		if d.tree.OnError != nil {
			d.tree.OnError(d.path, f.Name, f.Errno)
		}
	case format == Binary:
		f.Data = f.buffer
	default:
		f.setText(bytes.TrimRight(f.buffer, "\x00"))
	}
}

func (f *File) fill(d *Dir, format Format) unix.Errno {
	if f.fd == closed {
		if d.Missing() {
			return unix.ENOENT
		}
		fd, err := open(filepath.Join(d.path, f.Name))
		if err != nil {
			return Errno(err)
		}
		f.fd = fd
	}
	var err error
	f.buffer, err = pread(f.fd, f.buffer[:0], d.tree.scratch[:], format == LongText)
	return Errno(err)
}

// setText stores a text. Not every attribute ends in a newline, so a text without
// one is truncated only if it fills the page or is the start of the previous text.
func (f *File) setText(text []byte) {
	if bytes.HasSuffix(text, []byte("\n")) {
		f.complete = append(f.complete[:0], text...)
	} else if len(text) > 0 {
		isPrefix := len(text) < len(f.complete)-1 && bytes.HasPrefix(f.complete, text)
		f.Truncated = isPrefix || len(text) >= pageSize-1
	}
	f.Data = trim(text)
}

func (f *File) close() {
	if f.fd != closed {
		_ = unix.Close(f.fd) // nothing was written
	}
	f.fd = closed
	f.Errno = 0
}
