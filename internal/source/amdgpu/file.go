package amdgpu

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/source"
)

// format says how a file is read.
type format uint8

const (
	shortText format = iota // one read, less NUL bytes and outer blanks
	longText                // the same, read to its end
	binary                  // one read, untouched
)

// maxLongText is room for 140,000 lines of bad pages.
const maxLongText = 4 << 20

// file is a kept descriptor, and what reading it gave in the latest pass.
type file struct {
	name   string
	fd     int
	pass   uint64
	buffer []byte
	data   []byte
	// errno is 0 after a good read. ENOENT stands until the folder changes.
	errno unix.Errno
	// cut marks a text that lacks its end: the first digits of a number would pass for a smaller one.
	cut bool

	// The last absence, kept so that a lasting one builds its text once.
	absence source.Value
	because string
}

// read returns the named file, read in this pass.
func (f *folder) read(name string, how format) *file {
	f.exists()
	c := f.files[name]
	if c == nil {
		if f.files == nil {
			f.files = map[string]*file{}
		}
		c = &file{name: name, fd: closed}
		f.files[name] = c
	}
	if c.pass == f.tree.pass || c.errno == unix.ENOENT {
		return c
	}
	c.pass, c.buffer, c.data, c.cut = f.tree.pass, c.buffer[:0], nil, false
	switch c.errno = errnoOf(c.fill(f, how)); {
	case c.errno != 0:
		f.failed(c)
	case how == binary:
		c.data = c.buffer
	default:
		text := bytes.TrimRight(c.buffer, "\x00")
		c.cut = f.isCut(name, text)
		c.data = trimText(text)
	}
	return c
}

// isCut goes by the newline that ends each of the driver's texts. A plain file may
// have been edited by hand, so there it must also be the start of the last whole text.
func (f *folder) isCut(name string, text []byte) bool {
	whole := len(text) == 0 || text[len(text)-1] == '\n'
	if f.tree.sysfs || len(text) == 0 {
		return !whole
	}
	last := f.wholeTexts[name]
	if !whole {
		return len(text) < len(last)-1 && bytes.HasPrefix(last, text)
	}
	if !bytes.Equal(last, text) {
		if f.wholeTexts == nil {
			f.wholeTexts = map[string][]byte{}
		}
		f.wholeTexts[name] = append(last[:0], text...)
	}
	return false
}

func trimText(b []byte) []byte {
	if bytes.IndexByte(b, 0) >= 0 {
		b = slices.DeleteFunc(b, func(c byte) bool { return c == 0 })
	}
	return bytes.TrimSpace(b)
}

func (f *folder) failed(c *file) {
	switch reason := reasonFor(c.errno); {
	case reason == source.Lost:
		// The descriptors are dead even if the driver is already back.
		f.tree.trust, f.tree.expiry = 0, f.tree.now
	case (reason == source.Failed || reason == source.Denied) && c.errno != unix.ECANCELED && f.tree.trouble != nil:
		f.tree.trouble(filepath.Join(f.path, c.name), c.errno)
	}
}

func (c *file) fill(f *folder, how format) error {
	if c.fd == closed {
		if f.fd == closed && f.settled {
			return unix.ENOENT
		}
		fd, err := unix.Open(filepath.Join(f.path, c.name), unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		c.fd = fd
	}
	for len(c.buffer) <= maxLongText {
		n, err := unix.Pread(c.fd, f.tree.scratch[:], int64(len(c.buffer)))
		switch errnoOf(err) {
		case 0:
			c.buffer = append(c.buffer, f.tree.scratch[:n]...)
			if n == 0 || how != longText {
				return nil
			}
		case unix.EINTR:
		case unix.ESPIPE:
			return c.drain(f.tree)
		default:
			return err
		}
	}
	return unix.EFBIG
}

// drain reads a named pipe, which stands for a blocking file in a tree of plain
// files. It gives up when the pipe is removed or the pass is cancelled.
func (c *file) drain(t *tree) error {
	defer c.close()
	const patienceMS = 100
	for {
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(c.fd), Events: unix.POLLIN}}, patienceMS); ready > 0 {
			if n, err := unix.Read(c.fd, t.scratch[:]); err == nil {
				c.buffer = append(c.buffer, t.scratch[:n]...)
				return nil
			}
		}
		var st unix.Stat_t
		if unix.Fstat(c.fd, &st) != nil || st.Nlink == 0 {
			return unix.ECANCELED
		}
		select {
		case <-t.done:
			return unix.ECANCELED
		default:
		}
	}
}

func (c *file) close() {
	if c.fd != closed {
		_ = unix.Close(c.fd) // nothing was written
	}
	c.fd, c.errno = closed, 0
}

func errnoOf(err error) unix.Errno {
	if err == nil {
		return 0
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return unix.EIO
}

func reasonFor(errno unix.Errno) source.Reason {
	switch errno {
	case unix.ENOENT, unix.EOPNOTSUPP, unix.EINVAL, unix.ENODATA:
		return source.Unsupported
	case unix.EPERM, unix.EBUSY: // the driver's answers during a reset
		return source.Busy
	case unix.EACCES:
		return source.Denied
	case unix.ENODEV:
		return source.Lost
	default:
		return source.Failed
	}
}

// absent returns an absence whose detail names the file.
func (c *file) absent(reason source.Reason, because string) source.Value {
	if c.because != because || c.absence.Reason() != reason {
		c.absence, c.because = source.Absent(reason, c.name+": "+because), because
	}
	return c.absence
}

// fault explains a read that failed, gave nothing or was cut short.
func (c *file) fault() (absence source.Value, faulty bool) {
	switch {
	case c.errno != 0:
		return c.absent(reasonFor(c.errno), c.errno.Error()), true
	case len(c.data) == 0:
		return c.absent(source.Unsupported, "empty"), true
	case c.cut:
		return c.absent(source.Invalid, "cut short"), true
	default:
		return source.Value{}, false
	}
}

// number returns the file's decimal number, if it lies in a range.
func (c *file) number(valid span) source.Value {
	if absence, faulty := c.fault(); faulty {
		return absence
	}
	switch n, ok := parseInt(c.data); {
	case !ok:
		return c.absent(source.Invalid, "not a number")
	case valid.holds(n):
		return source.Int(n)
	case n == 0:
		return c.absent(source.Unsupported, "0 means no reading")
	default:
		return c.absent(source.Invalid, "out of range")
	}
}

// span is the range in which a reading can be true.
type span struct{ lowest, highest int64 }

func (s span) holds(n int64) bool { return s.lowest <= n && n <= s.highest }

// scaled gives the same range in a unit that is factor times smaller.
func (s span) scaled(factor int64) span { return span{s.lowest, s.highest * factor} }
