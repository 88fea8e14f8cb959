package sysfs

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// ReadFile returns all of a file.
func ReadFile(path string) ([]byte, error) {
	fd, err := open(path)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var scratch [pageSize]byte
	data, err := pread(fd, nil, scratch[:], true)
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return data, nil
}

// ReadText returns all of a file, without NUL bytes and surrounding white space.
func ReadText(path string) (string, error) {
	data, err := ReadFile(path)
	return string(trim(data)), err
}

// List returns the names in a directory, sorted.
func List(path string) ([]string, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// LinkName returns the last element of a link's target, or "" if there is no such link.
func LinkName(path string) string {
	target, err := os.Readlink(path)
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

// Errno returns the system error in err: 0 for nil, and EIO if it holds none.
func Errno(err error) unix.Errno {
	if err == nil {
		return 0
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return unix.EIO
}

// open returns a raw descriptor. An os.File would join Go's poller, which
// retries for ever when a driver answers EAGAIN.
func open(path string) (int, error) {
	for {
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if Errno(err) != unix.EINTR {
			return fd, err
		}
	}
}

// pread appends a file to the empty dst. A read at offset 0 makes the kernel
// produce an attribute anew.
func pread(fd int, dst, scratch []byte, toEnd bool) ([]byte, error) {
	for len(dst) <= maxSize {
		n, err := unix.Pread(fd, scratch, int64(len(dst)))
		if Errno(err) == unix.EINTR {
			continue
		}
		if err != nil {
			return dst, err
		}
		dst = append(dst, scratch[:n]...)
		if n == 0 || !toEnd {
			return dst, nil
		}
	}
	return dst, unix.EFBIG
}

func trim(text []byte) []byte {
	if bytes.IndexByte(text, 0) >= 0 {
		text = slices.DeleteFunc(text, func(c byte) bool { return c == 0 })
	}
	return bytes.TrimSpace(text)
}
