package amdgpu

import (
	"errors"
	"io/fs"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/source"
)

func TestTheDriversRefusalOfACapIsNeverTakenForALackOfPermission(t *testing.T) {
	for errno, want := range map[unix.Errno]error{
		unix.EINVAL: source.ErrOutOfRange, unix.EPERM: source.ErrBusy, unix.EBUSY: source.ErrBusy, unix.EOPNOTSUPP: errors.ErrUnsupported, unix.EIO: unix.EIO,
	} {
		if err := explainWrite(&fs.PathError{Op: "write", Path: "power1_cap", Err: errno}); !errors.Is(err, want) || errors.Is(err, fs.ErrPermission) {
			t.Errorf("%v: got %v, want %v", errno, err, want)
		}
	}
}
