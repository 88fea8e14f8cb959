package gpumetrics

import "slices"

// Slot says where a member lies in a table. Its Count is 0 if the table lacks it.
type Slot struct {
	Offset, Count uint16
	// Stride is the distance between partitions' copies, or 0 if there is one copy.
	Stride uint16
	Width  uint8
	Signed bool
}

// MaxPartitions is the number of per-partition blocks in revisions 1.6 to 1.8.
const MaxPartitions = 8

type layout struct {
	size  int
	slots [memberCount]Slot
}

// decl declares consecutive members of one C type. A nested struct has inner.
type decl struct {
	width, count int
	members      []Member
	inner        []decl
}

// unused holds the place of a member that is not decoded.
const unused = memberCount

func u8(m ...Member) decl  { return decl{width: 1, count: 1, members: m} }
func u16(m ...Member) decl { return decl{width: 2, count: 1, members: m} }
func u32(m ...Member) decl { return decl{width: 4, count: 1, members: m} }
func u64(m ...Member) decl { return decl{width: 8, count: 1, members: m} }

// array makes each member an array of n elements.
func (d decl) array(n int) decl {
	d.count = n
	return d
}

func perPartition(inner ...decl) decl { return decl{width: 8, inner: inner} }

// Runs of members that several revisions share.
var (
	dgpuSensors = u16(TempEdge, TempHotspot, TempMem, TempVRGfx, TempVRSoC, TempVRMem,
		GfxActivity, UMCActivity, MMActivity, AveragePower)
	dgpuClocks = u16(AverageGfxClock, AverageSoCClock, AverageUClock, AverageVClock0, AverageDClock0, unused, unused,
		GfxClock, SoCClock, UClock, VClock, DClock, unused, unused)
	v11 = []decl{
		dgpuSensors, u64(Energy, SystemClock), dgpuClocks, u32(ThrottleStatus), u16(FanSpeed, PCIeWidth, PCIeSpeed),
		u32(GfxActivityAcc, MemActivityAcc), u16(TempHBM).array(4),
	}

	socketSensors = u16(TempHotspot, TempMem, TempVRSoC, CurrentPower, GfxActivity, UMCActivity)
	residencies   = u32(Ticks, ProchotResidency, PPTResidency, SocketThermalResidency, VRThermalResidency, HBMThermalResidency)
	socketLinks   = []decl{
		u32(GfxClockLock), u16(PCIeWidth, PCIeSpeed, XGMIWidth, XGMISpeed), u32(GfxActivityAcc, MemActivityAcc),
		u64(PCIeBandwidthAcc, PCIeBandwidth, PCIeRecoveries, PCIeReplays, PCIeReplayRollovers),
	}
	naks         = u32(PCIeNAKsSent, PCIeNAKsReceived)
	xgmiTraffic  = u64(XGMIRead, XGMIWrite).array(8)
	socketClocks = []decl{u64(FirmwareTime), u16(GfxClock).array(8), u16(SoCClock, VClock, DClock).array(4), u16(UClock)}
	v17Head      = slices.Concat(
		[]decl{socketSensors, u64(MemMaxBandwidth, Energy, SystemClock), residencies}, socketLinks,
		[]decl{naks, xgmiTraffic, u16(XGMIStatus).array(8), u16(unused)}, socketClocks,
	)

	apuSensors = []decl{u16(TempGfx, TempSoC), u16(unused).array(10), u16(GfxActivity, MMActivity)}
	apuRest    = []decl{
		u16(AveragePower, unused, AverageSoCPower, unused), u16(unused).array(8),
		u16(AverageGfxClock, AverageSoCClock, AverageUClock, AverageFClock, AverageVClock, AverageDClock),
		u16(GfxClock, SoCClock, UClock, FClock, APUVClock, APUDClock), u16(unused).array(10),
		u32(ThrottleStatus), u16(unused, unused),
	}
	v21 = slices.Concat(apuSensors, []decl{u64(SystemClock)}, apuRest)
	v23 = slices.Concat(v21, []decl{u64(IndepThrottleStatus), u16(unused).array(12)})
)

// partitionTail ends revisions 1.6 to 1.8.
func partitionTail(jpegEngines int, counters ...Member) []decl {
	return []decl{
		u16(Partitions),
		perPartition(u32(GfxBusy).array(8), u16(JPEGBusy).array(jpegEngines), u16(VCNBusy).array(4), u64(counters...).array(8)),
		u32(PCIeOtherEndRecoveries),
	}
}

var layouts = map[Revision]*layout{
	{1, 0}: newLayout([]decl{
		u64(SystemClock), dgpuSensors, u32(Energy), dgpuClocks, u32(ThrottleStatus), u16(FanSpeed), u8(PCIeWidth, PCIeSpeed),
	}),
	{1, 1}: newLayout(v11),
	{1, 2}: newLayout(v11, []decl{u64(FirmwareTime)}),
	{1, 3}: newLayout(v11, []decl{u64(FirmwareTime), u16(VoltageSoC, VoltageGfx, VoltageMem), u64(IndepThrottleStatus)}),
	{1, 4}: newLayout([]decl{socketSensors, u16(VCNActivity).array(4), u64(Energy, SystemClock), u32(ThrottleStatus)},
		socketLinks, []decl{xgmiTraffic}, socketClocks),
	{1, 5}: newLayout([]decl{socketSensors, u16(VCNActivity).array(4), u16(JPEGActivity).array(32), u64(Energy, SystemClock), u32(ThrottleStatus)},
		socketLinks, []decl{naks, xgmiTraffic}, socketClocks),
	{1, 6}: newLayout([]decl{socketSensors, u64(Energy, SystemClock), residencies},
		socketLinks, []decl{naks, xgmiTraffic}, socketClocks, partitionTail(32, GfxBusyAcc)),
	{1, 7}: newLayout(v17Head, partitionTail(32, GfxBusyAcc, BelowLimit)),
	{1, 8}: newLayout(v17Head, partitionTail(40, GfxBusyAcc, BelowLimitPower, BelowLimitThermal, LowUtilization, BelowLimitTotal)),
	{2, 0}: newLayout([]decl{u64(SystemClock)}, apuSensors, apuRest),
	{2, 1}: newLayout(v21),
	{2, 2}: newLayout(v21, []decl{u64(IndepThrottleStatus)}),
	{2, 3}: newLayout(v23),
	{2, 4}: newLayout(v23, []decl{u16(unused, AverageSoCVoltage, AverageGfxVoltage), u16(unused).array(3)}),
	{3, 0}: newLayout([]decl{
		u16(TempGfx, TempSoC), u16(unused).array(17), u16(GfxActivity, AverageVCNActivity), u16(unused).array(28),
		u64(SystemClock), u32(AveragePower), u32(unused).array(5), u16(unused).array(19),
		u16(AverageGfxClock, AverageSoCClock, unused, unused, AverageFClock, AverageVClock, AverageUClock),
		u16(unused).array(19), u32(unused).array(8),
	}),
}

// newLayout places members after the header as a C compiler does.
func newLayout(parts ...[]decl) *layout {
	l := new(layout)
	l.size = align(l.place(headerSize, slices.Concat(parts...)), 8)
	return l
}

// place puts members at an offset and returns where they end.
func (l *layout) place(offset int, decls []decl) int {
	for _, d := range decls {
		offset = align(offset, d.width)
		for _, m := range d.members {
			if m != unused {
				l.slots[m] = Slot{Offset: uint16(offset), Count: uint16(d.count), Width: uint8(d.width)}
			}
			offset += d.width * d.count
		}
		if d.inner != nil {
			offset = l.placePartitions(offset, d.inner)
		}
	}
	return offset
}

func (l *layout) placePartitions(offset int, decls []decl) int {
	stride := align(l.place(offset, decls), 8) - offset
	for _, d := range decls {
		for _, m := range d.members {
			l.slots[m].Stride = uint16(stride)
		}
	}
	return offset + stride*MaxPartitions
}

func align(offset, width int) int { return (offset + width - 1) / width * width }
