package amdgpu

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// reasonFor maps the driver's errors to reasons for an absent value.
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

// logReadError logs the failures that an operator can act on.
func (r *reader) logReadError(dir, name string, errno unix.Errno) {
	if reason := reasonFor(errno); reason == source.Failed || reason == source.Denied {
		r.warnOnce("cannot read a driver file", filepath.Join(dir, name)+": "+errno.Error())
	}
}

// cachedAbsence is the last absent value that a file gave.
type cachedAbsence struct {
	cause string
	value source.Value
}

// absent returns an absent value whose detail names the file. It is cached, so
// that a lasting failure does not allocate in every pass.
func (r *reader) absent(f *sysfs.File, reason source.Reason, cause string) source.Value {
	cached := r.absences[f.Name]
	if cached.cause != cause || cached.value.Reason() != reason {
		cached = cachedAbsence{cause, source.Absent(reason, f.Name+": "+cause)}
		r.absences[f.Name] = cached
	}
	return cached.value
}

// readFailure explains a read that failed, gave nothing or was truncated.
func (r *reader) readFailure(f *sysfs.File) (absence source.Value, failed bool) {
	switch {
	case f.Errno != 0:
		return r.absent(f, reasonFor(f.Errno), f.Errno.Error()), true
	case len(f.Data) == 0:
		return r.absent(f, source.Unsupported, "empty"), true
	case f.Truncated:
		return r.absent(f, source.Invalid, "truncated"), true
	default:
		return source.Value{}, false
	}
}

// number returns the file's decimal number, if it is in the valid range.
func (r *reader) number(f *sysfs.File, valid valueRange) source.Value {
	if absence, failed := r.readFailure(f); failed {
		return absence
	}
	switch n, ok := parseInt(f.Data); {
	case !ok:
		return r.absent(f, source.Invalid, "not a number")
	case valid.contains(n):
		return source.Int(n)
	case n == 0:
		return r.absent(f, source.Unsupported, "0 means no reading")
	default:
		return r.absent(f, source.Invalid, "out of range")
	}
}

// valueRange is an inclusive range of plausible readings.
type valueRange struct{ lowest, highest int64 }

func (s valueRange) contains(n int64) bool { return s.lowest <= n && n <= s.highest }

// scaled gives the same range in a unit that is factor times smaller.
func (s valueRange) scaled(factor int64) valueRange { return valueRange{s.lowest, s.highest * factor} }
