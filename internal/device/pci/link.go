package pci

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
)

// Link is one PCIe link, named by its ends.
type Link struct {
	// Upstream is the port that is nearer to the CPU.
	Upstream, Downstream device.Address
}

func (l Link) String() string { return l.Upstream.String() + " to " + l.Downstream.String() }

// Mode is the width and speed of a link. What is not known is 0.
type Mode struct {
	Lanes         uint32
	Megatransfers uint32
}

// Known reports whether both the width and the speed are.
func (m Mode) Known() bool { return m.Lanes > 0 && m.Megatransfers > 0 }

// Below reports whether m is known to be narrower or slower than o.
func (m Mode) Below(o Mode) bool {
	return m.Known() && o.Known() && (m.Lanes < o.Lanes || m.Megatransfers < o.Megatransfers)
}

// Bandwidth is for comparing modes. It ignores the encoding.
func (m Mode) Bandwidth() uint64 { return uint64(m.Lanes) * uint64(m.Megatransfers) }

func (m Mode) String() string {
	return fmt.Sprintf("x%d at %g GT/s", m.Lanes, float64(m.Megatransfers)/1000)
}

// Severities names the kinds of AER error, in the order of Errors.
var Severities = [...]string{"correctable", "nonfatal", "fatal"}

// Errors are a function's AER counts since it was enumerated, by severity.
type Errors struct {
	Known  bool
	Counts [len(Severities)]uint64
}

// Asleep reports whether a device is suspended. Reading a link's mode would then wake the bridges above it.
func (t Tree) Asleep(a device.Address) bool {
	return strings.HasPrefix(t.function(a).text("power/runtime_status"), "suspend")
}

// Highest returns the best mode that both ends of a link support.
func (t Tree) Highest(l Link) Mode {
	up := t.function(l.Upstream).mode("max")
	down := t.function(l.Downstream).mode("max")
	return Mode{min(up.Lanes, down.Lanes), min(up.Megatransfers, down.Megatransfers)}
}

// Current returns the mode in which a link runs. It asks the port, and so leaves the device alone.
func (t Tree) Current(l Link) Mode { return t.function(l.Upstream).mode("current") }

func (f function) mode(prefix string) (m Mode) {
	// A function that does not answer gives all ones.
	const mostLanes, mostGigatransfers = 32, 1000
	if lanes := f.decimal(prefix + "_link_width"); lanes.Value <= mostLanes {
		m.Lanes = lanes.Value
	}
	number, _, _ := strings.Cut(f.text(prefix+"_link_speed"), " GT/s")
	if speed, err := strconv.ParseFloat(number, 64); err == nil && speed > 0 && speed < mostGigatransfers {
		m.Megatransfers = uint32(speed * 1000)
	}
	return m
}

// Errors returns the kernel's counts, which it keeps only if the firmware leaves AER to it.
func (t Tree) Errors(a device.Address) Errors {
	e := Errors{Known: true}
	for i, severity := range Severities {
		_, total, _ := strings.Cut(t.function(a).text("aer_dev_"+severity), "TOTAL_ERR_")
		_, count, _ := strings.Cut(total, " ")
		n, err := strconv.ParseUint(count, 10, 64)
		if err != nil {
			return Errors{}
		}
		e.Counts[i] = n
	}
	return e
}
