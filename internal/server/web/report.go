package web

import (
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/health"
)

// report is the page of one incident or job.
type report struct {
	Title, Status string
	Facts         []fact
	// Problems are an incident's faults, or a job's findings.
	Problems  []problem
	Devices   []reportedDevice
	Workloads []workloadRow
	Events    []health.RecordedEvent
	Legend    string
	// Final is set if it will not change, and so needs no refresh.
	Final bool

	axis    timeAxis
	missing bool
}

type fact struct{ Name, Value string }

type problem struct{ Name, Evidence, Action string }

type reportedDevice struct {
	Title, PCI string
	Facts      []fact
	Charts     []chart
}

func missingReport(why string) *report {
	return &report{Title: why, Status: "unknown", Final: true, missing: true}
}

// deviceTitle names a device by its present number, if it is still listed.
func deviceTitle(slots []device.Slot, address string, partition int32) string {
	for i := range slots {
		if slots[i].PCI.String() == address && (partition == device.Whole || slots[i].Partition == partition) {
			return "GPU " + label(&slots[i])
		}
	}
	return "GPU " + address
}

func dateTime(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }
