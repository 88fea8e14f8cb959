package rdma

import (
	"maps"
	"math"

	"github.com/rdcd/rdcd/internal/field"
)

// The directories of a port.
const (
	statusDir   = ""
	standardDir = "counters"
	hardwareDir = "hw_counters"
)

// counter says where a count is kept.
type counter struct {
	dir string
	// files are added up. The first must exist.
	files []string
	// otherName is that of the one file in other versions of the driver.
	otherName string
	// unit is how much one count stands for.
	unit uint64
	// full is the value at which it saturates. All ones in 64 bits counts as saturated too.
	full uint64
	// wraps is set if it has 32 bits, and goes on from 0.
	wraps bool
}

func standard(file string, bits int) counter {
	return counter{dir: standardDir, files: []string{file}, unit: 1, full: 1<<bits - 1}
}

// words counts units of four bytes, at any number of lanes.
func words(file string) counter {
	c := standard(file, 32)
	c.unit = 4
	return c
}

func hardware(files ...string) counter {
	return counter{dir: hardwareDir, files: files, unit: 1, full: math.MaxUint64}
}

func wrapping(file string) counter {
	c := hardware(file)
	c.wraps = true
	return c
}

func (c counter) or(otherName string) counter {
	c.otherName = otherName
	return c
}

// standardCounters are InfiniBand's. Those of traffic have 32 bits on old NICs, and 64 on the rest.
var standardCounters = map[field.ID]counter{
	field.NICReceiveBytes:       words("port_rcv_data"),
	field.NICTransmitBytes:      words("port_xmit_data"),
	field.NICReceivePackets:     standard("port_rcv_packets", 32),
	field.NICTransmitPackets:    standard("port_xmit_packets", 32),
	field.NICReceiveUnicast:     standard("unicast_rcv_packets", 64),
	field.NICTransmitUnicast:    standard("unicast_xmit_packets", 64),
	field.NICReceiveMulticast:   standard("multicast_rcv_packets", 64),
	field.NICTransmitMulticast:  standard("multicast_xmit_packets", 64),
	field.NICLinkDowns:          standard("link_downed", 8),
	field.NICLinkRecoveries:     standard("link_error_recovery", 8),
	field.NICSymbolErrors:       standard("symbol_error", 16),
	field.NICReceiveErrors:      standard("port_rcv_errors", 16),
	field.NICIntegrityErrors:    standard("local_link_integrity_errors", 4),
	field.NICBufferOverruns:     standard("excessive_buffer_overrun_errors", 4),
	field.NICRemoteErrors:       standard("port_rcv_remote_physical_errors", 16),
	field.NICRelayErrors:        standard("port_rcv_switch_relay_errors", 16),
	field.NICReceiveConstraint:  standard("port_rcv_constraint_errors", 8),
	field.NICTransmitConstraint: standard("port_xmit_constraint_errors", 8),
	field.NICTransmitDiscards:   standard("port_xmit_discards", 16),
	field.NICManagementDiscards: standard("VL15_dropped", 16),
	field.NICTransmitWait:       standard("port_xmit_wait", 32),
}

var mlx5Counters = map[field.ID]counter{
	field.NICRetransmits:      wrapping("roce_adp_retrans"),
	field.NICAckTimeouts:      wrapping("local_ack_timeout_err"),
	field.NICSequenceErrors:   wrapping("packet_seq_err"),
	field.NICImpliedNAKs:      wrapping("implied_nak_seq_err"),
	field.NICOutOfSequence:    wrapping("out_of_sequence"),
	field.NICRetriesExceeded:  wrapping("req_transport_retries_exceeded"),
	field.NICReceiverNotReady: wrapping("rnr_nak_retry_err"),
	field.NICOutOfBuffer:      wrapping("out_of_buffer"),
	field.NICRequestErrors:    wrapping("req_cqe_error"),
	field.NICResponseErrors:   wrapping("resp_cqe_error"),
	field.NICSlowRestarts:     wrapping("roce_slow_restart"),
	field.NICECNMarked:        hardware("np_ecn_marked_roce_packets"),
	field.NICCNPSent:          hardware("np_cnp_sent"),
	field.NICCNPReceived:      hardware("rp_cnp_handled"),
}

// driverCounters has each driver's own counters, by the driver of the PCI function.
var driverCounters = map[string]map[field.ID]counter{
	"mlx5_core": mlx5Counters,
	// Where no link shows the driver, these are safe to try: no other driver gives their names another meaning.
	"": mlx5Counters,
	"bnxt_en": {
		field.NICReceiveBytes:     hardware("rx_bytes"),
		field.NICTransmitBytes:    hardware("tx_bytes"),
		field.NICReceivePackets:   hardware("rx_pkts"),
		field.NICTransmitPackets:  hardware("tx_pkts"),
		field.NICReceiveErrors:    hardware("rx_roce_errors"),
		field.NICReceiveDiscards:  hardware("rx_roce_discards"),
		field.NICPCIeErrors:       hardware("res_rx_pci_err", "res_tx_pci_err"),
		field.NICAckTimeouts:      hardware("to_retransmits").or("local_ack_timeout_err"),
		field.NICSequenceErrors:   hardware("seq_err_naks_rcvd").or("packet_seq_err"),
		field.NICOutOfSequence:    hardware("oos_drop_count").or("out_of_sequence"),
		field.NICRetriesExceeded:  hardware("max_retry_exceeded"),
		field.NICReceiverNotReady: hardware("rnr_naks_rcvd").or("rnr_nak_retry_err"),
		field.NICOutOfBuffer:      hardware("rx_out_of_buffer").or("out_of_buffer"),
		field.NICRequestErrors:    hardware("unrecoverable_err"),
		field.NICECNMarked:        hardware("rx_ecn_marked_pkts").or("np_ecn_marked_roce_packets"),
		field.NICCNPSent:          hardware("tx_cnp_pkts").or("np_cnp_pkts"),
		field.NICCNPReceived:      hardware("rx_cnp_pkts").or("rp_cnp_handled"),
	},
	"ionic": {
		field.NICReceiveBytes:    hardware("rx_rdma_ucast_bytes", "rx_rdma_mcast_bytes"),
		field.NICTransmitBytes:   hardware("tx_rdma_ucast_bytes", "tx_rdma_mcast_bytes"),
		field.NICReceivePackets:  hardware("rx_rdma_ucast_pkts", "rx_rdma_mcast_pkts"),
		field.NICTransmitPackets: hardware("tx_rdma_ucast_pkts", "tx_rdma_mcast_pkts"),
		field.NICRetransmits:     hardware("tx_rdma_retx_pkts"),
		field.NICSequenceErrors:  hardware("req_rx_pkt_seq_err"),
		field.NICRetriesExceeded: hardware("req_tx_retry_excd_err"),
		field.NICRequestErrors:   hardware("req_rx_cqe_err"),
		field.NICOutOfBuffer:     hardware("resp_rx_outof_buf"),
		field.NICECNMarked:       hardware("rx_rdma_ecn_pkts"),
		field.NICCNPSent:         hardware("tx_rdma_cnp_pkts"),
		field.NICCNPReceived:     hardware("rx_rdma_cnp_pkts"),
	},
	"efa": {
		field.NICReceiveBytes:      hardware("rx_bytes"),
		field.NICTransmitBytes:     hardware("tx_bytes"),
		field.NICReceivePackets:    hardware("rx_pkts"),
		field.NICTransmitPackets:   hardware("tx_pkts"),
		field.NICReceiveDiscards:   hardware("rx_drops"),
		field.NICRetransmits:       hardware("retrans_pkts"),
		field.NICAckTimeouts:       hardware("retrans_timeout_events"),
		field.NICUnresponsivePeers: hardware("unresponsive_remote_events"),
		field.NICImpairedPeers:     hardware("impaired_remote_conn_events"),
		field.NICRequestErrors:     hardware("rdma_read_wr_err", "rdma_write_wr_err"),
	},
}

// countersOf returns the standard counters, with a driver's own in place of them or beside them.
func countersOf(driver string) map[field.ID]counter {
	counters := maps.Clone(standardCounters)
	maps.Copy(counters, driverCounters[driver])
	return counters
}
