package workload

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// hostProcess reads a process in the host's /proc. It may have ended or be hidden,
// so each method gives a zero for what cannot be read.
type hostProcess struct {
	proc      *procfs.Proc // nil if there is no such process
	status    procfs.ProcStatus
	hasStatus bool
}

func (s *processScan) process(pid int) hostProcess {
	fs, err := procfs.NewFS(filepath.Join(s.root, "proc"))
	if err != nil {
		return hostProcess{}
	}
	proc, err := fs.Proc(pid)
	if err != nil {
		return hostProcess{}
	}
	status, err := proc.NewStatus()
	return hostProcess{proc: &proc, status: status, hasStatus: err == nil}
}

func (p hostProcess) name() string {
	if p.hasStatus || p.proc == nil {
		return p.status.Name
	}
	name, _ := p.proc.Comm()
	return name
}

func (p hostProcess) parent() int {
	if p.proc == nil {
		return 0
	}
	stat, _ := p.proc.Stat()
	return stat.PPID
}

// hasNVIDIAOpen tells whether an id from NVML means this process. In a container, some
// drivers give the container's ids, and others the host's, which name unrelated processes.
func (p hostProcess) hasNVIDIAOpen() bool {
	if p.proc == nil {
		return false
	}
	targets, _ := p.proc.FileDescriptorTargets()
	return slices.Contains(targets, "/dev/nvidiactl")
}

func (p hostProcess) placement() placement {
	if p.proc == nil {
		return placement{}
	}
	groups, _ := p.proc.Cgroups()
	return placementOf(groups)
}

func (p hostProcess) commandLine() string {
	if p.proc == nil {
		return ""
	}
	args, _ := p.proc.CmdLine()
	return strings.Join(args, " ")
}
