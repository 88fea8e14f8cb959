package doctor

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Access is what this process may do with the node's GPUs.
type Access struct {
	UID int `json:"uid"`
	// Groups are numbers, since a container's names for them are not the host's.
	Groups []int `json:"groups"`
	// Capabilities lists those that it has, of the ones that matter.
	Capabilities []string     `json:"capabilities"`
	Nodes        []DeviceNode `json:"device_nodes"`
}

// DeviceNode is a file in dev through which a library reaches a GPU.
type DeviceNode struct {
	Path  string `json:"path"`
	Mode  string `json:"mode"`
	GID   int    `json:"gid"`
	Group string `json:"group,omitempty"`
	// Denied says why this process may not read and write it, if it may not.
	Denied string `json:"denied,omitempty"`
}

const (
	capPerfmon  = "CAP_PERFMON"
	capSysAdmin = "CAP_SYS_ADMIN"
)

var capabilityBits = []struct {
	name string
	bit  uint
}{{capPerfmon, unix.CAP_PERFMON}, {capSysAdmin, unix.CAP_SYS_ADMIN}}

// findAccess opens nothing: an open /dev/kfd blocks repartitioning, and an open
// render node wakes its GPU.
func findAccess(root string, vendors []Vendor) *Access {
	a := &Access{UID: os.Geteuid(), Capabilities: capabilities(), Nodes: []DeviceNode{}}
	groups, _ := os.Getgroups() // the primary group is known regardless
	a.Groups = slices.Compact(slices.Sorted(slices.Values(append(groups, os.Getegid()))))
	var patterns []string
	for _, v := range vendors {
		for _, pattern := range v.DeviceNodes {
			if !slices.Contains(patterns, pattern) {
				patterns = append(patterns, pattern)
			}
		}
	}
	for _, pattern := range patterns {
		dir, base := filepath.Split(filepath.Join("/dev", pattern))
		entries, _ := os.ReadDir(filepath.Join(root, dir))
		for _, entry := range entries {
			if matches, _ := filepath.Match(base, entry.Name()); matches {
				a.Nodes = append(a.Nodes, examineNode(root, dir+entry.Name()))
			}
		}
	}
	return a
}

func examineNode(root, name string) DeviceNode {
	node := DeviceNode{Path: name}
	full := filepath.Join(root, name)
	var st unix.Stat_t
	err := unix.Stat(full, &st)
	if err == nil {
		node.Mode = "0" + strconv.FormatUint(uint64(st.Mode&0o777), 8)
		node.GID = int(st.Gid)
		if group, err := user.LookupGroupId(strconv.Itoa(node.GID)); err == nil && node.GID != os.Getegid() {
			node.Group = group.Name // a user's own group has the user's name
		}
		err = unix.Access(full, unix.R_OK|unix.W_OK)
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		node.Denied = errno.Error()
	}
	return node
}

// kind gives /dev/dri/renderD* for /dev/dri/renderD128.
func (n DeviceNode) kind() string {
	if stem := strings.TrimRight(n.Path, "0123456789"); stem != n.Path {
		return stem + "*"
	}
	return n.Path
}

func (n DeviceNode) owner() string {
	if n.Group == "" {
		return "group " + strconv.Itoa(n.GID)
	}
	return "group " + strconv.Itoa(n.GID) + " (" + n.Group + ")"
}

func capabilities() []string {
	held := []string{}
	self, err := procfs.Self()
	if err != nil {
		return held
	}
	status, _ := self.NewStatus() // after an error it has no capability
	for _, c := range capabilityBits {
		if status.CapEff&(1<<c.bit) != 0 {
			held = append(held, c.name)
		}
	}
	return held
}

// mayProfile follows the kernel, which takes either capability.
func (a *Access) mayProfile() bool {
	return slices.Contains(a.Capabilities, capPerfmon) || slices.Contains(a.Capabilities, capSysAdmin)
}
