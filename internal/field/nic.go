package field

import "time"

// A read of a port is a query to its firmware, one for each standard counter. So the
// state is read often, the traffic less, and the many counters that rarely move least.
const (
	nicStateInterval   = 5 * time.Second
	nicTrafficInterval = 10 * time.Second
	nicCounterInterval = 30 * time.Second
)

// The values of NICState.
const (
	PortDown   = 1
	PortInit   = 2
	PortArmed  = 3
	PortActive = 4
)

var megabitsPerSec = Unit{"Mb/s", 1e6, 8}

// The link of an RDMA port.
var (
	NICState         = nicField(2_000_000, "STATE", Gauge, unitless, "state", "State of the port: 1 down, 2 waiting for the subnet manager, 3 armed, 4 active.", nicStateInterval)
	NICPhysicalState = nicField(2_000_001, "PHYSICAL_STATE", Gauge, unitless, "physical_state", "State of the link: 1 asleep, 2 polling, 3 disabled, 4 training, 5 up, 6 recovering, 7 in test.", nicCounterInterval)
	NICRate          = nicField(2_000_002, "RATE", Gauge, megabitsPerSec, "rate_bytes_per_second", "Rate of the link while it is up.", nicCounterInterval)
	NICLinkDowns     = nicField(2_000_003, "LINK_DOWNS", Counter, unitless, "link_downs_total", "Times that the link went down.", nicTrafficInterval)
)

// The traffic of an RDMA port.
var (
	NICReceiveBytes      = nicField(2_000_100, "RECEIVE_BYTES", Counter, bytes, "receive_bytes_total", "Data received.", nicTrafficInterval)
	NICTransmitBytes     = nicField(2_000_101, "TRANSMIT_BYTES", Counter, bytes, "transmit_bytes_total", "Data sent.", nicTrafficInterval)
	NICReceivePackets    = nicCount(2_000_102, "receive_packets", "Packets received.")
	NICTransmitPackets   = nicCount(2_000_103, "transmit_packets", "Packets sent.")
	NICReceiveUnicast    = nicCount(2_000_104, "receive_unicast_packets", "Unicast packets received.")
	NICTransmitUnicast   = nicCount(2_000_105, "transmit_unicast_packets", "Unicast packets sent.")
	NICReceiveMulticast  = nicCount(2_000_106, "receive_multicast_packets", "Multicast packets received.")
	NICTransmitMulticast = nicCount(2_000_107, "transmit_multicast_packets", "Multicast packets sent.")
)

// Errors of the link and of the NIC.
var (
	NICLinkRecoveries     = nicCount(2_000_200, "link_recoveries", "Times that the link was retrained without going down.")
	NICSymbolErrors       = nicCount(2_000_201, "symbol_errors", "Errors on the lanes of the link.")
	NICReceiveErrors      = nicCount(2_000_202, "receive_errors", "Packets that arrived with an error.")
	NICIntegrityErrors    = nicCount(2_000_203, "link_integrity_errors", "Times that physical errors passed the link's limit.")
	NICBufferOverruns     = nicCount(2_000_204, "buffer_overruns", "Times that the receive buffer was overrun for long.")
	NICRemoteErrors       = nicCount(2_000_205, "receive_remote_errors", "Packets that an earlier hop marked as bad.")
	NICRelayErrors        = nicCount(2_000_206, "receive_relay_errors", "Packets that could not be forwarded.")
	NICReceiveConstraint  = nicCount(2_000_207, "receive_constraint_errors", "Received packets that a partition rule refused.")
	NICTransmitConstraint = nicCount(2_000_208, "transmit_constraint_errors", "Outgoing packets that a partition rule refused.")
	NICReceiveDiscards    = nicCount(2_000_209, "receive_discards", "Received packets that were dropped.")
	NICTransmitDiscards   = nicCount(2_000_210, "transmit_discards", "Outgoing packets that were dropped, because the port was down or congested.")
	NICManagementDiscards = nicCount(2_000_211, "management_discards", "Subnet management packets (VL15) that were dropped.")
	NICPCIeErrors         = nicCount(2_000_212, "pcie_errors", "Failed PCIe accesses while a request was served.")
)

// Errors of the transport. A peer, the network or a program can cause them too.
var (
	NICRetransmits       = nicCount(2_000_300, "retransmits", "Retransmissions.")
	NICAckTimeouts       = nicCount(2_000_301, "ack_timeouts", "Times that an acknowledgement did not come in time.")
	NICSequenceErrors    = nicCount(2_000_302, "sequence_errors", "Times that a peer reported a gap in what it received.")
	NICImpliedNAKs       = nicCount(2_000_303, "implied_naks", "Times that a response showed that an earlier one was lost.")
	NICOutOfSequence     = nicCount(2_000_304, "out_of_sequence_packets", "Packets that arrived out of order.")
	NICRetriesExceeded   = nicCount(2_000_305, "retries_exceeded", "Requests that failed after their last retry.")
	NICReceiverNotReady  = nicCount(2_000_306, "receiver_not_ready", "Times that a peer had no receive buffer for a request.")
	NICOutOfBuffer       = nicCount(2_000_307, "out_of_buffer", "Packets that were dropped because no receive buffer was posted.")
	NICRequestErrors     = nicCount(2_000_308, "request_errors", "Own requests that ended in an error.")
	NICResponseErrors    = nicCount(2_000_309, "response_errors", "Peers' requests that ended in an error.")
	NICUnresponsivePeers = nicCount(2_000_310, "unresponsive_peers", "Times that a peer stopped answering.")
	NICImpairedPeers     = nicCount(2_000_311, "impaired_connections", "Times that a connection was slowed as impaired.")
)

// Congestion.
var (
	NICTransmitWait = nicCount(2_000_400, "transmit_wait_ticks", "Ticks in which data waited for credit. Their length depends on the NIC.")
	NICECNMarked    = nicCount(2_000_401, "ecn_marked_packets", "Packets that arrived with a congestion mark.")
	NICCNPSent      = nicCount(2_000_402, "congestion_notifications_sent", "Congestion notifications sent.")
	NICCNPReceived  = nicCount(2_000_403, "congestion_notifications_received", "Congestion notifications received.")
	NICSlowRestarts = nicCount(2_000_404, "slow_restarts", "Times that a RoCE connection restarted at a low rate.")
)
