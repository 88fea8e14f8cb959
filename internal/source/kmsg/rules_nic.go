package kmsg

import (
	"regexp"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

var (
	nicFailed    = meaning{kind: source.NICError, impact: source.ImpactFatal, remedy: source.RemedyPowerCycle}
	nicDisturbed = meaning{kind: source.NICError, impact: source.ImpactDisturbed, remedy: source.RemedyNone}
	nicRecovered = meaning{kind: source.NICRecovery, impact: source.ImpactNone, remedy: source.RemedyNone}
)

// nicDrivers follow the format strings of Linux 6.12.
var nicDrivers = map[string]*ruleSet{
	"mlx5_core": compile([]rule{
		{nicFailed, `device's health compromised`, "device's health compromised - reached miss count"},
		{nicFailed, `synd 0x\w+: unrecoverable hardware error`, "synd 0x8: unrecoverable hardware error"},
		{nicFailed, `health recovery (failed|flow aborted)`, "health recovery failed"},
		{nicRecovered, `health recovery succeeded`, "health recovery succeeded"},
		{nicDisturbed, `Fatal error \d+ detected`, "Fatal error 3 detected"},
		{nicDisturbed, `(cmd\[\d+\]: )?\w+\(0x\w+\) (Async, )?timeout\. Will cause a leak`, "CREATE_QP(0x500) timeout. Will cause a leak of a command resource"},
		{nicDisturbed, `Port module event\[error\]`, "Port module event[error]: module 0, Cable error, High Temperature"},
		{nicDisturbed, `Detected insufficient power on the PCIe slot`, "Detected insufficient power on the PCIe slot (27W)."},
	}),
	"bnxt_en": compile([]rule{
		{nicFailed, `Firmware reset aborted`, "Firmware reset aborted, PCI config space invalid"},
		{nicFailed, `Failed to reinitialize after aborted firmware reset`, "Failed to reinitialize after aborted firmware reset"},
		{nicDisturbed, `Detected firmware fatal condition`, "Detected firmware fatal condition, initiating reset"},
		{nicDisturbed, `(\w+: )*FW STALL Detected`, "bnxt_re_is_fw_stalled: FW STALL Detected. cmdq[0xe]=0x3 waited (101000 > 100000) msec active 1"},
	}),
	"ionic": compile([]rule{
		{nicFailed, `FW heartbeat stalled`, "FW heartbeat stalled at 52"},
		{nicFailed, `FW Up: LIFs restart failed`, "FW Up: LIFs restart failed - err -5"},
		{nicRecovered, `FW heartbeat restored|FW Up: LIFs restarted`, "FW heartbeat restored at 53"},
		{nicDisturbed, `Surprise FW stop`, "Surprise FW stop, stopping queues"},
	}),
	"efa": compile([]rule{
		{nicDisturbed, `Wait for completion \(polling\) timeout`, "Wait for completion (polling) timeout"},
	}),
}

// nicPrefix is the address, then perhaps the name of an interface, and mlx5's place in its code.
var nicPrefix = regexp.MustCompile(`^(` + pciAddress + `)(?: \S+)?: (?:\w+:\d+:\(pid \d+\): )?`)

// matchNIC takes a line without the driver's name. Its events concern the node, and no GPU.
func (m *matcher) matchNIC(rules *ruleSet, r record) []source.Event {
	prefix := nicPrefix.FindStringSubmatch(r.text)
	if prefix == nil {
		return nil
	}
	text := strings.TrimPrefix(r.text, prefix[0])
	found, ok := rules.find(text)
	nic, err := device.ParseAddress(prefix[1])
	if !ok || err != nil {
		return nil
	}
	event := found.event(nic, text)
	event.NodeWide = true
	if found.meaning == nicRecovered {
		m.bursts.forget(nic)
		return []source.Event{event}
	}
	return m.report(event, r)
}
