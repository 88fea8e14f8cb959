package amdgpu

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

func (s *Source) dirOf(a device.Address) string {
	return filepath.Join(s.root, pci.DevicesDir, a.String())
}

// Asleep is also true during a quiet period (see sleep.go), which one read would spoil.
func (s *Source) Asleep(a device.Address) bool {
	if g := s.found.Load().gpus[a]; g != nil {
		if end := g.quietUntil.Load(); end != nil && time.Now().Before(*end) {
			return true
		}
	}
	return Asleep(s.dirOf(a))
}

// capFile finds power1_cap, whose directory is renamed by a driver reload.
func (s *Source) capFile(a device.Address) (string, error) {
	if s.found.Load().gpus[a] == nil {
		return "", fmt.Errorf("%w: only GPUs of the amdgpu driver can be capped", errors.ErrUnsupported)
	}
	parent := filepath.Join(s.dirOf(a), "hwmon")
	names, _ := sysfs.List(parent) // a guest may have none
	for _, name := range names {
		if strings.HasPrefix(name, "hwmon") {
			return filepath.Join(parent, name, "power1_cap"), nil
		}
	}
	return "", fmt.Errorf("%w: the GPU has no hwmon directory", errors.ErrUnsupported)
}

// PowerCap reads the cap and its bounds. A GPU that hides its default is not
// supported, because a cap on it could not be cleared.
func (s *Source) PowerCap(a device.Address) (limit source.PowerCap, _ error) {
	path, err := s.capFile(a)
	if err != nil {
		return limit, err
	}
	for _, f := range []struct {
		suffix string
		into   *int64
		// zeroIsValid is set where 0 is a real value.
		zeroIsValid bool
	}{{"", &limit.Current, true}, {"_max", &limit.Max, false}, {"_default", &limit.Default, false}, {"_min", &limit.Min, true}} {
		text, err := sysfs.ReadText(path + f.suffix)
		switch reason := reasonFor(sysfs.Errno(err)); {
		case err == nil || reason == source.Unsupported:
		case reason == source.Busy:
			return limit, fmt.Errorf("%w: %s", source.ErrBusy, err.Error())
		default:
			return limit, err
		}
		*f.into, _ = parseInt([]byte(text))
		if *f.into <= 0 && !f.zeroIsValid {
			return limit, fmt.Errorf("%w: %s gives no value", errors.ErrUnsupported, path+f.suffix)
		}
	}
	return limit, nil
}

// SetPowerCap writes power1_cap.
func (s *Source) SetPowerCap(a device.Address, microwatts int64) error {
	path, err := s.capFile(a)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC|unix.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
		return fmt.Errorf("%w: %s; give the daemon write access to this file, on a writable mount of /sys (docs/vendors/amd-power-cap.md)", fs.ErrPermission, err.Error())
	} else if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString(strconv.FormatInt(microwatts, 10) + "\n")
	return explainWrite(err)
}

// explainWrite translates the driver's error. Its EPERM means a reset, not missing permission.
func explainWrite(err error) error {
	cause, ok := map[unix.Errno]error{
		unix.EINVAL: source.ErrOutOfRange, unix.EOPNOTSUPP: errors.ErrUnsupported, unix.EPERM: source.ErrBusy, unix.EBUSY: source.ErrBusy,
	}[sysfs.Errno(err)]
	if !ok {
		return err
	}
	return fmt.Errorf("%w: %s", cause, err.Error())
}
