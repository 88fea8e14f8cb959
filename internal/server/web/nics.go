package web

import (
	"cmp"
	"fmt"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/topology"
)

// nicRow is an RDMA port. A figure that is not known is a dash.
type nicRow struct {
	Name, State, Status, Rate, GPUs      string
	Received, Sent, Downs, ReceiveErrors string
}

func nicRows(nics []topology.NIC) (rows []nicRow) {
	for i := range nics {
		rows = append(rows, newNICRow(&nics[i]))
	}
	return rows
}

func newNICRow(n *topology.NIC) nicRow {
	figure := func(id field.ID, format func(float64) string) string {
		if v, present := n.Value(id).Number(); present {
			return format(v)
		}
		return "–"
	}
	bytes := func(v float64) string { return withPrefix(v, "B") }
	row := nicRow{
		Name: n.PortName(), State: string(n.State()), Status: "unknown", GPUs: "unknown",
		Rate:     figure(field.NICRate, func(megabits float64) string { return fmt.Sprintf("%g Gb/s", megabits/1000) }),
		Received: figure(field.NICReceiveBytes, bytes), Sent: figure(field.NICTransmitBytes, bytes),
		Downs: figure(field.NICLinkDowns, count), ReceiveErrors: figure(field.NICReceiveErrors, count),
	}
	// Whether a port that is down matters is for the health rules to say.
	if n.State() == topology.StateUp {
		row.Status = "pass"
	} else if n.State().IsBroken() {
		row.Status = "down"
	}
	if n.GPUsKnown {
		var gpus []string
		for _, gpu := range n.GPUs {
			gpus = append(gpus, label(gpu))
		}
		row.GPUs = cmp.Or(list(gpus), "none")
	}
	return row
}
