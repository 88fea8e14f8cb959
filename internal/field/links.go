package field

import "time"

// PCI Express.
var (
	PCIeTx             = gauge(400, "RDC_FI_PCIE_TX", packetsPerSecond, "pcie_sent_packets_per_second", "PCIe packets sent; each read takes a second.", named, every(30*time.Second))
	PCIeRx             = gauge(401, "RDC_FI_PCIE_RX", packetsPerSecond, "pcie_received_packets_per_second", "PCIe packets received; each read takes a second.", named, every(30*time.Second))
	PCIeBandwidth      = gauge(402, "RDC_FI_PCIE_BANDWIDTH", unitless, "pcie_bandwidth_raw", "The firmware's momentary PCIe bandwidth, whose unit is not known.", named)
	PCIeRemoteRecovery = counter(403, "RDC_FI_PCIE_LC_PERF_OTHER_END_RECOVERY", unitless, "pcie_remote_recoveries_total", "PCIe link recoveries begun by the other end.", extra)
	PCIeNAKsReceived   = counter(404, "RDC_FI_PCIE_NAK_RCVD_COUNT_ACC", unitless, "pcie_naks_received_total", "PCIe negative acknowledgements received.")
	PCIeNAKsSent       = counter(405, "RDC_FI_PCIE_NAK_SENT_COUNT_ACC", unitless, "pcie_naks_sent_total", "PCIe negative acknowledgements sent.")
	PCIeSpeed          = gauge(406, "RDC_FI_PCIE_SPEED", megatransfers, "pcie_speed_transfers_per_second", "Present PCIe link speed.")
	PCIeMaxSpeed       = constant(407, "RDC_FI_PCIE_MAX_SPEED", megatransfers, "pcie_highest_speed_transfers_per_second", "Highest PCIe link speed.")
	PCIeReplayRollover = counter(408, "RDC_FI_PCIE_REPLAY_ROLLOVER", unitless, "pcie_replay_rollovers_total", "Times that PCIe replays ran out and the link was retrained.")
	PCIeBandwidthAcc   = counter(409, "RDC_FI_PCIE_BANDWIDTH_BIDIR", unitless, "pcie_bandwidth_raw_accumulated_total", "The firmware's accumulated PCIe bandwidth, whose unit is not known.", named)
	PCIeReplays        = counter(3001, "RDC_HEALTH_PCIE_REPLAY_COUNT", unitless, "pcie_replays_total", "PCIe packets sent again.")
	PCIeWidth          = gauge(1_000_400, "RDCD_FI_PCIE_WIDTH", lanes, "pcie_width_lanes", "Present PCIe link width.")
	PCIeMaxWidth       = constant(1_000_401, "RDCD_FI_PCIE_MAX_WIDTH", lanes, "pcie_highest_width_lanes", "Highest PCIe link width.")
	PCIeRecoveries     = counter(1_000_402, "RDCD_FI_PCIE_RECOVERIES", unitless, "pcie_recoveries_total", "Times that the PCIe link went into recovery.")
)

// Links between GPUs.
var (
	XGMIRead       = family(Counter, numbered(700, "link", 8), "RDC_FI_XGMI_*_READ_KB", kibibytes, "link_read_bytes_total", "Data read over one GPU-to-GPU link.")
	XGMIWritten    = family(Counter, numbered(708, "link", 8), "RDC_FI_XGMI_*_WRITE_KB", kibibytes, "link_written_bytes_total", "Data written over one GPU-to-GPU link.")
	XGMIAllRead    = counter(716, "RDC_FI_XGMI_TOTAL_READ_KB", kibibytes, "all_links_read_bytes_total", "Data read over all GPU-to-GPU links.", extra)
	XGMIAllWritten = counter(717, "RDC_FI_XGMI_TOTAL_WRITE_KB", kibibytes, "all_links_written_bytes_total", "Data written over all GPU-to-GPU links.", extra)
	XGMIWidth      = gauge(1_000_700, "RDCD_FI_XGMI_WIDTH", lanes, "link_width_lanes", "Width of the GPU-to-GPU links.", extra)
	XGMISpeed      = gauge(1_000_701, "RDCD_FI_XGMI_SPEED", gigabitsPerSec, "link_lane_speed_bytes_per_second", "Speed of one lane of the GPU-to-GPU links.", extra)
	XGMIUp         = family(Gauge, numbered(1_000_710, "link", 8), "RDCD_FI_XGMI_*_UP", unitless, "link_up", "1 if a GPU-to-GPU link is up, 0 if it is down.")
)

// AMD's RDC reads these from the driver's perf events, which MI300 and later lack.
// They are known by id and name, but only an added module can offer them.
var (
	_ = family(Gauge, rows{1000, 4, "link", []string{"0", "1"}}, "RDC_EVNT_XGMI_*_NOP_TX", unitless, "link_nops_sent", "NOPs sent since the previous read.", named)
	_ = family(Gauge, rows{1001, 4, "link", []string{"0", "1"}}, "RDC_EVNT_XGMI_*_REQ_TX", unitless, "link_requests_sent", "Requests sent since the previous read.", named)
	_ = family(Gauge, rows{1002, 4, "link", []string{"0", "1"}}, "RDC_EVNT_XGMI_*_RESP_TX", unitless, "link_responses_sent", "Responses sent since the previous read.", named)
	_ = family(Gauge, rows{1003, 4, "link", []string{"0", "1"}}, "RDC_EVNT_XGMI_*_BEATS_TX", unitless, "link_beats_sent", "32-byte beats sent since the previous read.", named)
	_ = family(Gauge, numbered(1500, "link", 6), "RDC_EVNT_XGMI_*_THRPUT", bytesPerSecond, "link_sent_bytes_per_second", "Data sent over one GPU-to-GPU link.", named)
)
