package config

import (
	"reflect"
	"slices"
)

// reloadable names the settings that a running daemon can apply.
var reloadable = []string{"fields", "interval", "window", "name-profiles", "labels", "node-name", "workload-labels", "health-thresholds", "expected-gpus", "expected-nic-ports", "log-level"}

// NeedRestart names the settings that differ between two configurations and
// take effect only at a start.
func NeedRestart(running, next Config) (names []string) {
	theirs := settings(&next)
	for i, s := range settings(&running) {
		if !slices.Contains(reloadable, s.name) && !reflect.DeepEqual(s.value.member.Interface(), theirs[i].value.member.Interface()) {
			names = append(names, s.name)
		}
	}
	return names
}
