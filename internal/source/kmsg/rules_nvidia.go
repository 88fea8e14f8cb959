package kmsg

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/xid"
)

// nvidiaRules are for the faults that NVIDIA's driver prints without an Xid. They
// follow its open modules of release 595.
var nvidiaRules = newRuleSet([]rule{
	{offBus, `GPU has fallen off the bus`, "GPU has fallen off the bus."},
	{offBus, `(\(PCI ID: \S+ installed in this system has )?fallen off the bus`, "(PCI ID: 10de:2330) installed in this system has fallen off the bus and is not responding to commands."},
	{startFailed, `RmInitAdapter failed!`, "RmInitAdapter failed! (0x62:0x40:1860)"},
	{startFailed, `rm_init_adapter failed`, "rm_init_adapter failed, device minor number 3"},
	{noPower, `GPU does not have the necessary power cables`, "GPU does not have the necessary power cables connected."},
})

const fallenOffBus = 79

var (
	// Older drivers leave out "PCI:", and a MIG instance follows the address.
	xidLine  = regexp.MustCompile(`^NVRM: Xid \((?:PCI:)?([0-9a-fA-F:]+)(?:\.0)?(?: [^)]*)?\): (\d{1,9})(?:[, ] *(.*))?$`)
	sxidLine = regexp.MustCompile(`^nvidia-nvswitch\d+: SXid \(PCI:([0-9a-fA-F:.]+)\): (\d{1,9}), *(.*)`)
	// sxidDetail is a line of register values that follows the one with the verdict.
	sxidDetail = regexp.MustCompile(`^(Severity \d|Data \{)`)
	gpuLine    = regexp.MustCompile(`^NVRM: (?:GPU (?:at )?|The NVIDIA GPU )(` + pciAddress + `)[: ]*(.*)`)
)

// joinLines makes one line of a message that has several. The log escapes their ends.
var joinLines = strings.NewReplacer(`\x0aNVRM: `, " ")

func (m *matcher) matchNVIDIA(r record) []source.Event {
	if found := xidLine.FindStringSubmatch(r.text); found != nil {
		return m.matchCode(r, found[1]+".0", found[2], found[3], xid.Event)
	}
	if found := gpuLine.FindStringSubmatch(joinLines.Replace(r.text)); found != nil {
		gpu, err := device.ParseAddress(found[1])
		if err != nil {
			return nil
		}
		m.lastNVIDIA = &gpu
		return m.matchDevice(nvidiaRules, gpu, r.withText(found[2]))
	}
	// A copy of the log may have each line of such a message as a record of its own.
	if text := strings.TrimPrefix(r.text, "NVRM: "); m.lastNVIDIA != nil && strings.HasPrefix(text, "fallen off the bus") {
		return m.matchDevice(nvidiaRules, *m.lastNVIDIA, r.withText(text))
	}
	return nil
}

func (m *matcher) matchSwitch(r record) []source.Event {
	found := sxidLine.FindStringSubmatch(r.text)
	if found == nil || sxidDetail.MatchString(found[3]) {
		return nil
	}
	return m.matchCode(r, found[1], found[2], found[3], xid.SwitchEvent)
}

func (m *matcher) matchCode(r record, address, digits, text string, describe func(uint64, string) source.Event) []source.Event {
	reporter, err := device.ParseAddress(address)
	if err != nil {
		return nil
	}
	code, _ := strconv.ParseUint(digits, 10, 64) // nine digits at most
	event := describe(code, text)
	event.Device = device.GPU(reporter)
	if event.Kind == source.Xid && code == fallenOffBus {
		// The driver says it again without the Xid. Make that line count as a repeat.
		m.bursts.add(offBus.event(reporter, text), r.uptime)
	}
	return m.report(event, r)
}
