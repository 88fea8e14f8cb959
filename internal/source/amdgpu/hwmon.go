package amdgpu

import (
	"strings"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// sensorFile names an hwmon file by its sensor's label, since numbers differ by
// chip: {"junction", "input"} is temp2_input on most.
type sensorFile struct{ label, item string }

// unlabelled gives the meaning of sensors that have no label, as on old kernels.
var unlabelled = map[string]string{"temp1": "edge", "freq1": "sclk", "freq2": "mclk", "in0": "vddgfx"}

// hwmonIndex knows the files of a GPU's hwmon directory.
type hwmonIndex struct {
	dir                    *sysfs.Dir
	pass                   uint64 // the last that refreshed it
	parentVersion, version uint64
	files                  map[sensorFile]string
}

func (h *hwmonIndex) refresh(parent *sysfs.Dir) {
	if names := parent.List(); parent.Version() != h.parentVersion {
		h.parentVersion = parent.Version()
		h.dir = nil
		h.version = 0
		parent.Prune() // each driver reload gives the directory a new number
		for _, name := range names {
			if strings.HasPrefix(name, "hwmon") {
				h.dir = parent.Sub(name)
			}
		}
	}
	if h.dir == nil {
		h.files = nil
	} else if names := h.dir.List(); h.dir.Version() != h.version {
		h.version = h.dir.Version()
		h.files = map[sensorFile]string{}
		for _, name := range names {
			sensor, item, _ := strings.Cut(name, "_")
			h.files[sensorFile{h.label(sensor), item}] = name
		}
	}
}

func (h *hwmonIndex) label(sensor string) string {
	if !strings.HasPrefix(sensor, "temp") && !strings.HasPrefix(sensor, "freq") && !strings.HasPrefix(sensor, "in") {
		return sensor // power1 is the main meter whatever it is called
	}
	if label := h.dir.Read(sensor+"_label", sysfs.Text).Data; len(label) > 0 {
		return string(label)
	}
	return unlabelled[sensor]
}

// hwmon reads a sensor's file, in the file's unit.
func hwmon(label, item string, valid valueRange) reading {
	key := sensorFile{label, item}
	missing := source.Absent(source.Unsupported, strings.TrimSpace("hwmon has no "+label+" "+item))
	return func(r *reader) source.Value {
		if r.hwmon.pass != r.tree.Pass() {
			r.hwmon.pass = r.tree.Pass()
			r.hwmon.refresh(r.dir.Sub("hwmon"))
		}
		if name, ok := r.hwmon.files[key]; ok {
			return r.number(r.hwmon.dir.Read(name, sysfs.Text), valid)
		}
		return missing
	}
}
