// Package crosscheck compares what the kernel and each vendor library see, and
// names the likely cause where they disagree. It opens no device.
package crosscheck

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// The codes of this package's findings.
const (
	KFDMissing        = "kfd_missing"
	KFDDenied         = "kfd_permission_denied"
	GPUMismatch       = "gpu_count_mismatch"
	PartitionMismatch = "partition_count_mismatch"
)

// observer is a discoverer, and what a sentence calls it.
type observer struct{ source, title string }

var (
	kernel = observer{"amdgpu", "the kernel"}
	hip    = observer{"hip", "HIP"}
	hsa    = observer{"hsa", "HSA"}
)

// view is what one observer sees.
type view struct {
	observer
	devices []device.Device
}

// Compare reports on access to /dev/kfd under hostRoot, and on each difference
// between the GPUs of the kernel and those of HIP or HSA. Only a library that
// is ready counts. The findings of the descriptions themselves are not repeated.
func Compare(hostRoot string, descriptions []source.Description) []source.Finding {
	h := host(cmp.Or(hostRoot, "/"))
	kernelView, known := viewOf(kernel, descriptions, source.Ready, source.NotInstalled)
	var findings []source.Finding
	if len(kernelView.devices) > 0 {
		findings = h.checkKFD()
	}
	noKFD := len(findings) > 0
	hsaView, hasHSA := viewOf(hsa, descriptions, source.Ready)
	for _, w := range []observer{hip, hsa} {
		seen, answered := viewOf(w, descriptions, source.Ready)
		if !known || !answered || noKFD && len(seen.devices) == 0 {
			continue // without /dev/kfd, seeing nothing is no second fault
		}
		c := comparison{host: h, kernel: kernelView, library: seen}
		if hasHSA && w == hip {
			c.hsa = hsaView
		}
		findings = slices.Concat(findings, c.gpus(), c.partitions())
	}
	return findings
}

func viewOf(w observer, descriptions []source.Description, states ...source.State) (view, bool) {
	for _, d := range descriptions {
		if d.Name == w.source && slices.Contains(states, d.State) {
			return view{w, d.Devices}, true
		}
	}
	return view{}, false
}

func (v view) addresses() []device.Address {
	var all []device.Address
	for _, d := range v.devices {
		all = append(all, d.PCI)
	}
	slices.SortFunc(all, device.Address.Compare)
	return slices.Compact(all)
}

// at returns a GPU and its partitions.
func (v view) at(a device.Address) []device.Device {
	return slices.DeleteFunc(slices.Clone(v.devices), func(d device.Device) bool { return d.PCI != a })
}

func (v view) partitionsAt(a device.Address) []device.Device {
	return slices.DeleteFunc(v.at(a), func(d device.Device) bool { return !d.IsPartition() })
}

func (v view) has(a device.Address) bool { return len(v.at(a)) > 0 }

type comparison struct {
	host            host
	kernel, library view
	hsa             view // empty unless the library stands on HSA
}

// gpus gives one finding for each cause, with the GPUs that it explains.
func (c comparison) gpus() []source.Finding {
	var causes []cause
	explained := map[cause][]string{}
	note := func(why cause, a device.Address) {
		if explained[why] == nil {
			causes = append(causes, why)
		}
		explained[why] = append(explained[why], a.String())
	}
	listed, seen := c.kernel.addresses(), c.library.addresses()
	for _, a := range listed {
		if !slices.Contains(seen, a) {
			note(c.whyMissing(c.kernel.at(a), c.hsa.has(a)), a)
		}
	}
	for _, a := range seen {
		if !slices.Contains(listed, a) {
			note(notInSysfs, a)
		}
	}
	var findings []source.Finding
	for _, why := range causes {
		lacking := c.library.title
		if why == notInSysfs {
			lacking = kernel.title
		}
		findings = append(findings, why.finding(GPUMismatch, fmt.Sprintf("the kernel has %s, %s sees %d; %s lacks %s",
			english.Plural(len(listed), "GPU", ""), c.library.title, len(seen), lacking, Enumerate(explained[why]))))
	}
	return findings
}

func (c comparison) partitions() []source.Finding {
	var findings []source.Finding
	for _, a := range c.library.addresses() {
		listed, seen := c.kernel.partitionsAt(a), c.library.partitionsAt(a)
		if len(seen) >= len(listed) {
			continue // more means that KFD's nodes are hidden from us
		}
		missingDevices := slices.DeleteFunc(slices.Clone(listed), func(d device.Device) bool {
			return slices.ContainsFunc(seen, func(s device.Device) bool { return s.Key == d.Key })
		})
		why := c.whyMissing(missingDevices, len(c.hsa.partitionsAt(a)) == len(listed))
		findings = append(findings, why.finding(PartitionMismatch, fmt.Sprintf("the kernel has %s of %s, %s sees %d",
			english.Plural(len(listed), "partition", ""), a, c.library.title, len(seen))))
	}
	return findings
}

// whyMissing takes the kernel's view of devices that the library lacks.
func (c comparison) whyMissing(devices []device.Device, seenByHSA bool) cause {
	if seenByHSA {
		return unsupportedByHIP
	}
	for _, d := range devices {
		if d.Problem != "" {
			return unresponsive
		}
		if d.RenderMinor.Known {
			switch c.host.access(fmt.Sprintf("dev/dri/renderD%d", d.RenderMinor.Value)) {
			case missing:
				return renderNodeMissing
			case denied:
				return renderNodeDenied
			}
		}
	}
	if !slices.ContainsFunc(devices, func(d device.Device) bool { return d.KFDNode.Known }) {
		return notInKFD
	}
	return runtimeFailed
}

// Enumerate lists the subjects of a finding, and past eight only counts them.
func Enumerate(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
