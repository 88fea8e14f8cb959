// Package devicetest makes lists of devices for tests.
package devicetest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
)

// Parse reads devices such as "0c:00.0", "0c:00.0/1" and "0c:00.0=CPX".
func Parse(t *testing.T, architecture, text string) (devices []device.Device) {
	t.Helper()
	for word := range strings.FieldsSeq(text) {
		word, mode, _ := strings.Cut(word, "=")
		word, partition, _ := strings.Cut(word, "/")
		a, err := device.ParseAddress(word)
		if err != nil {
			t.Fatal(err)
		}
		d := device.Device{Key: device.GPU(a), ComputePartition: mode, Partitioned: mode != "" && mode != "SPX", Architecture: architecture}
		_, _ = fmt.Sscan(partition, &d.Partition)
		devices = append(devices, d)
	}
	return devices
}
