package amdgpu

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/rdcd/rdcd/internal/sysfs"
)

// driver is the amdgpu module's version and settings.
type driver struct {
	// version is the kernel's for an in-tree driver.
	version string
	inTree  bool
	// pageThreshold is the parameter bad_page_threshold, or 0 if it cannot be read.
	pageThreshold int64
}

func readDriver(root string) driver {
	t := sysfs.NewTree(root)
	defer t.Close()
	t.Begin()
	module := t.Root().Sub("sys/module/amdgpu")
	d := driver{version: printable(module.Read("version", sysfs.Text).Data)}
	if d.version == "" {
		d.version = printable(t.Root().Sub("proc/sys/kernel").Read("osrelease", sysfs.Text).Data)
		d.inTree = true
	}
	if n, ok := parseInt(module.Read("parameters/bad_page_threshold", sysfs.Text).Data); ok {
		d.pageThreshold = n
	}
	return d
}

// compare is negative for a driver before a release of Linux, and 0 for that release.
// It is not known for an enterprise kernel, whose driver is newer than its number.
func (d driver) compare(major, minor int) (order int, known bool) {
	var ownMajor, ownMinor int
	_, err := fmt.Sscanf(d.version, "%d.%d", &ownMajor, &ownMinor)
	return cmp.Or(ownMajor-major, ownMinor-minor), err == nil && !strings.Contains(d.version, ".el")
}

func (d driver) isBefore(major, minor int) bool {
	order, known := d.compare(major, minor)
	return known && order < 0
}

func (d driver) isAtLeast(major, minor int) bool {
	order, known := d.compare(major, minor)
	return known && order >= 0
}
