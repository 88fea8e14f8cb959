package crosscheck

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/source"
)

// host is the directory that holds a node's dev.
type host string

type access uint8

const (
	granted access = iota // or not known
	missing
	denied
)

// access asks the kernel without opening the file: an open /dev/kfd blocks
// repartitioning, and an open render node wakes its GPU.
func (h host) access(name string) access {
	if unix.Access(filepath.Join(string(h), "dev"), unix.F_OK) != nil {
		return granted // a root with only sys says nothing of device nodes
	}
	switch err := unix.Access(filepath.Join(string(h), name), unix.R_OK|unix.W_OK); {
	case errors.Is(err, unix.ENOENT):
		return missing
	case errors.Is(err, unix.EACCES), errors.Is(err, unix.EPERM):
		return denied
	default:
		return granted
	}
}

func (h host) checkKFD() []source.Finding {
	const loss = ", so HIP, HSA and the profiler see no GPU, and in a container partitions and processes may be hidden"
	switch h.access("dev/kfd") {
	case missing:
		return []source.Finding{{
			Severity: source.Warning, Code: KFDMissing, Text: "there is no /dev/kfd" + loss,
			Fix: "give the container /dev/kfd and /dev/dri; outside one, look for kfd in dmesg",
		}}
	case denied:
		return []source.Finding{{
			Severity: source.Warning, Code: KFDDenied, Text: "there is no permission to open /dev/kfd" + loss,
			Fix: joinGroup + "; in a container, also allow the device",
		}}
	default:
		return nil
	}
}
