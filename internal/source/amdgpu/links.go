package amdgpu

import (
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu/gpumetrics"
)

// The PCI core's files come last: on a card with a switch of its own they
// describe the link behind the switch, not the slot.
var (
	pcieSpeed = first(
		times(100, member(gpumetrics.PCIeSpeed, valueRange{linkSpeed.lowest / 100, linkSpeed.highest / 100})),
		level("pp_dpm_pcie", parseLinkSpeed, currentLevel, linkSpeed),
		parsed("", "current_link_speed", linkSpeed, parseLinkSpeed),
	)
	pcieWidth = first(
		member(gpumetrics.PCIeWidth, linkWidth),
		level("pp_dpm_pcie", parseLinkWidth, currentLevel, linkWidth),
		number("current_link_width", linkWidth),
	)
	pcieMaxSpeed = first(
		level("pp_dpm_pcie", parseLinkSpeed, highestLevel, linkSpeed),
		parsed("", "max_link_speed", linkSpeed, parseLinkSpeed),
	)
	pcieMaxWidth = first(level("pp_dpm_pcie", parseLinkWidth, highestLevel, linkWidth), number("max_link_width", linkWidth))

	tableReplays = count(gpumetrics.PCIeReplays, 0)
	fileReplays  = number("pcie_replay_count", anyCount)
)

// pcieReplays never falls back from one counter to the other, which would look like a reset.
func pcieReplays(r *reader) source.Value {
	if r.info.family == mi300 || r.metrics().hasDies() {
		return tableReplays(r)
	}
	return fileReplays(r)
}

// The columns of pcie_bw.
const (
	packetsReceived = iota
	packetsSent
)

func packets(column int) reading {
	return parsed("", "pcie_bw", anyCount, func(b []byte) (n int64, ok bool) {
		for range column + 1 {
			n, b, ok = cutNumber(b)
		}
		return n, ok
	})
}

// single reads a member unless it has several elements, whose relation is not known.
func single(m gpumetrics.Member) reading {
	return when(func(t *tableState) bool { return t.Array(m).Len() == 1 }, member(m, anyCount))
}

// linkTraffic reads one port. The newest chips give only the sum of all.
func linkTraffic(m gpumetrics.Member, port int) reading {
	return when(func(t *tableState) bool { return t.Array(m).Len() > 1 }, element(m, port, anyCount))
}

// allTraffic adds up the ports. A GPU with no links leaves them all at 0.
func allTraffic(m gpumetrics.Member) reading {
	return func(r *reader) source.Value {
		if total := sum(r.engines(m, anyCount)); total > 0 {
			return source.Int(total)
		}
		return r.table.absence
	}
}

var linksUnreadable = source.Absent(source.Unsupported, "a guest, or a GPU outside a hive, reads every link as down")

// linkUp reads one port's state. Until 2026 the driver read it from a register even
// where that always gives 0.
func linkUp(port int) reading {
	states := valueRange{0, 1}
	read := element(gpumetrics.XGMIStatus, port, states)
	return func(r *reader) source.Value {
		v := read(r)
		r.linkWasUp = r.linkWasUp || v.Present() && sum(r.engines(gpumetrics.XGMIStatus, states)) > 0
		if v.Present() && !r.linkWasUp && (r.info.guest || r.part.HiveID == "") {
			return linksUnreadable
		}
		return v
	}
}
