package dl

import "golang.org/x/sys/unix"

// HasCapability reports whether this process has a Linux capability, such as
// unix.CAP_PERFMON. Drivers withhold some answers from a library without one.
func HasCapability(capability int) bool {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return false
	}
	return sets[capability/32].Effective&(1<<(capability%32)) != 0
}
