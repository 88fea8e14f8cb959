package amdgpu

import (
	"maps"
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/source"
)

// sensorFile names an hwmon file by its sensor's label, since numbers differ by
// chip: {"junction", "input"} is temp2_input on most.
type sensorFile struct{ label, item string }

// unlabelled gives the meaning of sensors that have no label, as on old kernels.
var unlabelled = map[string]string{"temp1": "edge", "freq1": "sclk", "freq2": "mclk", "in0": "vddgfx"}

// hwmonIndex knows the files of a GPU's hwmon folder.
type hwmonIndex struct {
	dir                    *folder
	pass                   uint64 // the last that refreshed it
	parentVersion, version uint64
	files                  map[sensorFile]string
}

func (h *hwmonIndex) refresh(parent *folder) {
	if names := parent.list(); parent.version != h.parentVersion {
		h.parentVersion, h.dir, h.version = parent.version, nil, 0
		// All are closed, and the number of one that has gone never comes back.
		maps.DeleteFunc(parent.folders, func(name string, _ *folder) bool { return !slices.Contains(names, name) })
		for _, name := range names {
			if strings.HasPrefix(name, "hwmon") {
				h.dir = parent.sub(name)
			}
		}
	}
	if h.dir == nil {
		h.files = nil
	} else if names := h.dir.list(); h.dir.version != h.version {
		h.version, h.files = h.dir.version, map[sensorFile]string{}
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
	if label := h.dir.read(sensor+"_label", shortText).data; len(label) > 0 {
		return string(label)
	}
	return unlabelled[sensor]
}

// hwmon reads a sensor's file, in the file's unit.
func hwmon(label, item string, valid span) reading {
	key, missing := sensorFile{label, item}, source.Absent(source.Unsupported, strings.TrimSpace("hwmon has no "+label+" "+item))
	return func(r *reader) source.Value {
		if r.hwmon.pass != r.tree.pass {
			r.hwmon.pass = r.tree.pass
			r.hwmon.refresh(r.dir.sub("hwmon"))
		}
		if name, ok := r.hwmon.files[key]; ok {
			return r.hwmon.dir.read(name, shortText).number(valid)
		}
		return missing
	}
}
