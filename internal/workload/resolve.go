package workload

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
)

// resolver turns the ids that schedulers use into devices.
type resolver struct {
	root     string
	devices  []device.Device // in key order, lost ones included
	resolved resolvedIDs     // may be nil
}

// resolvedIDs remembers what ids meant, since a lost GPU takes its sysfs links with it.
type resolvedIDs map[string]device.Key

// idForm is one way of naming a device. Its function gets the pattern's groups.
type idForm struct {
	pattern *regexp.Regexp
	resolve func(r resolver, groups []string) (device.Key, bool)
}

// pluginForms are the ids of device plugins, whose resources can be renamed.
var pluginForms = []idForm{
	{regexp.MustCompile(`^([[:xdigit:]]+:[[:xdigit:]]{2}:[[:xdigit:]]{2}\.[0-7])$`), resolver.firstAt},
	{regexp.MustCompile(`^(amdgpu_xcp)[_.](\d+)$`), resolver.byPlatformDevice},
	{regexp.MustCompile(`^MIG-(GPU-[^/]+)/(\d+)/\d+$`), resolver.byInstanceOfUUID},
	{regexp.MustCompile(`^((?:GPU|MIG)-.+)$`), resolver.byUUID},
	{regexp.MustCompile(`^nvidia(\d+)(?:/gi(\d+))?(?:/vgpu\d+)?$`), resolver.byNVIDIAMinor},
	{regexp.MustCompile(`^(card\d+)-\d+$`), resolver.byCard},
}

// claimForms are the device names of each DRA driver.
var claimForms = map[string][]idForm{
	"gpu.amd.com": {
		{regexp.MustCompile(`^gpu-\d+-(\d+)$`), resolver.byRenderMinor},
		// The name does not say which partition the claim got.
		{regexp.MustCompile(`^gpu-(\d+)-[a-z]px-nps\d+$`), func(r resolver, g []string) (device.Key, bool) { return nth(r.gpus(device.AMD), g[0]) }},
	},
	"gpu.nvidia.com": {
		{regexp.MustCompile(`^gpu-(\d+)()$`), resolver.byNVIDIAMinor},
		{regexp.MustCompile(`^gpu-(\d+)-mig-(.+)-\d+-\d+$`), resolver.byMIGProfile},
		{regexp.MustCompile(`^(?i)((?:GPU|MIG)-[[:xdigit:]]{8}-.+)$`), resolver.byUUID},
	},
	"gpu.intel.com": {
		{regexp.MustCompile(`^([[:xdigit:]]{4,})-([[:xdigit:]]{2})-([[:xdigit:]]{2})-([0-7])-0x[[:xdigit:]]{4}$`), func(r resolver, g []string) (device.Key, bool) {
			return r.firstAt([]string{g[0] + ":" + g[1] + ":" + g[2] + "." + g[3]})
		}},
	},
}

func (r resolver) pluginDevice(id string) (device.Key, bool) {
	id, _, _ = strings.Cut(id, "::") // a share of a time-sliced device
	return r.match(pluginForms, id)
}

func (r resolver) claimedDevice(driver, name string) (device.Key, bool) {
	return r.match(claimForms[driver], name)
}

func (r resolver) match(forms []idForm, id string) (device.Key, bool) {
	for _, form := range forms {
		if groups := form.pattern.FindStringSubmatch(id); groups != nil {
			key, ok := form.resolve(r, groups[1:])
			return r.remember(id, key, ok)
		}
	}
	return device.Key{}, false
}

func (r resolver) remember(id string, key device.Key, ok bool) (device.Key, bool) {
	if !ok {
		key, ok = r.resolved[id]
		return key, ok && device.Contains(r.devices, key)
	}
	if r.resolved != nil {
		if len(r.resolved) >= maxUses {
			clear(r.resolved) // the ids in use return at the next poll
		}
		r.resolved[id] = key
	}
	return key, true
}

func (r resolver) find(matches func(device.Device) bool) (device.Key, bool) {
	if at := slices.IndexFunc(r.devices, matches); at >= 0 {
		return r.devices[at].Key, true
	}
	return device.Key{}, false
}

func (r resolver) gpus(vendor device.Vendor) []device.Device {
	return slices.DeleteFunc(slices.Clone(r.devices), func(d device.Device) bool { return d.IsPartition() || d.Vendor != vendor })
}

func nth(devices []device.Device, number string) (device.Key, bool) {
	if n, err := strconv.ParseUint(number, 10, 16); err == nil && int(n) < len(devices) {
		return devices[n].Key, true
	}
	return device.Key{}, false
}

func hasNumber(o device.Optional, number string) bool {
	return o.Known && strconv.FormatUint(uint64(o.Value), 10) == number
}

// firstAt resolves an address, which on a partitioned AMD GPU stands for partition 0 alone.
func (r resolver) firstAt(g []string) (device.Key, bool) {
	address, err := device.ParseAddress(g[0])
	if err != nil {
		return device.Key{}, false
	}
	if key, ok := r.find(func(d device.Device) bool { return d.Vendor == device.AMD && d.Key == device.Key{PCI: address} }); ok {
		return key, true
	}
	return r.find(func(d device.Device) bool { return d.Key == device.GPU(address) })
}

// byPlatformDevice goes by the render node, since the device's own number runs over the whole node.
func (r resolver) byPlatformDevice(g []string) (device.Key, bool) {
	for _, separator := range []string{"_", "."} {
		entries, _ := os.ReadDir(filepath.Join(r.root, "sys/devices/platform", g[0]+separator+g[1], "drm"))
		for _, entry := range entries {
			if minor, ok := strings.CutPrefix(entry.Name(), "renderD"); ok {
				return r.byRenderMinor([]string{minor})
			}
		}
	}
	return device.Key{}, false
}

func (r resolver) byRenderMinor(g []string) (device.Key, bool) {
	if key, ok := r.find(func(d device.Device) bool { return hasNumber(d.RenderMinor, g[0]) }); ok {
		return key, true
	}
	return r.byCard([]string{"renderD" + g[0]}) // KFD's topology may be hidden
}

func (r resolver) byCard(g []string) (device.Key, bool) {
	target, err := filepath.EvalSymlinks(filepath.Join(r.root, "sys/class/drm", g[0], "device"))
	if err != nil {
		return device.Key{}, false
	}
	return r.firstAt([]string{filepath.Base(target)})
}

func (r resolver) byUUID(g []string) (device.Key, bool) {
	return r.find(func(d device.Device) bool { return strings.EqualFold(d.UUID, g[0]) })
}

func (r resolver) instanceOf(gpu device.Key, instance string) (device.Key, bool) {
	return r.find(func(d device.Device) bool { return d.PCI == gpu.PCI && hasNumber(d.MIGInstance, instance) })
}

func (r resolver) byInstanceOfUUID(g []string) (device.Key, bool) {
	if gpu, ok := r.byUUID(g); ok {
		return r.instanceOf(gpu, g[1])
	}
	return device.Key{}, false
}

func (r resolver) byNVIDIAMinor(g []string) (device.Key, bool) {
	gpu, ok := r.find(func(d device.Device) bool { return hasNumber(d.NVIDIAMinor, g[0]) })
	if ok && g[1] != "" {
		return r.instanceOf(gpu, g[1])
	}
	return gpu, ok
}

// byMIGProfile resolves a GPU's minor number and a profile such as 1g10gb. The name tells
// instances of one profile apart by their placement, which NVML shows only to root. So
// where there are several, it stands for the whole GPU.
func (r resolver) byMIGProfile(g []string) (device.Key, bool) {
	gpu, ok := r.byNVIDIAMinor([]string{g[0], ""})
	spelling := strings.NewReplacer(".", "", "+", "-")
	instances := slices.DeleteFunc(slices.Clone(r.devices), func(d device.Device) bool {
		return d.PCI != gpu.PCI || !d.IsPartition() || spelling.Replace(d.ComputePartition) != g[1]
	})
	if ok && len(instances) == 1 {
		return instances[0].Key, true
	}
	return gpu, ok
}
