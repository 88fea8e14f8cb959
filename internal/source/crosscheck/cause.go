package crosscheck

import "github.com/rdcd/rdcd/internal/source"

// cause is the likely reason for a disagreement. It is a Fault if jobs would
// suffer too, and a Warning if it may concern this process alone.
type cause struct {
	severity source.Severity
	why, fix string
}

const joinGroup = "add rdcd's user to the group that owns it, usually render"

var (
	renderNodeMissing = cause{source.Warning, "a render node is missing from /dev/dri",
		"give the container all of /dev/dri, unless it is meant to have only some GPUs"}
	renderNodeDenied = cause{source.Warning, "there is no permission to open a render node in /dev/dri", joinGroup}
	notInKFD         = cause{source.Warning, "KFD shows no node for it: a container hides the node, or compute failed to start",
		"give the container the GPU's render node; outside one, look for kfd in dmesg"}
	notInSysfs = cause{source.Warning, "the sysfs that rdcd reads is not this node's whole one",
		"mount the node's /sys, and check --host-root"}
	unresponsive = cause{source.Fault, "the GPU does not answer the driver either",
		"look for amdgpu in dmesg; the GPU may need a reset, or the node a power cycle"}
	unsupportedByHIP = cause{source.Fault, "HSA sees it, so HIP alone fails on it, as one that does not support its architecture would",
		"install a ROCm release that supports the GPU, with HIP and HSA from the same one"}
	runtimeFailed = cause{source.Fault, "the runtime could not start it: ROCm is older than the GPU, the GPU is hung, or a device cgroup denies it",
		"look for amdgpu in dmesg, and check that this ROCm release supports the GPU"}
)

func (c cause) finding(code, what string) source.Finding {
	return source.Finding{Severity: c.severity, Code: code, Text: what + "; likely cause: " + c.why, Fix: c.fix}
}
