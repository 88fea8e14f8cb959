package job

import (
	"fmt"
	"slices"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/topology"
)

const (
	maxNICs = 64
	// nicLead is how long before a job's start a reading may be taken, and still be where its traffic starts.
	nicLead = 2 * time.Second
)

var nicsLimit = limit.Limit{Name: "job_nics", Fix: "read the other ports' traffic from the metrics"}

var trafficFields = []field.ID{field.NICReceiveBytes, field.NICTransmitBytes}

// NICUsage is what happened on an RDMA port while the job held a GPU that it serves.
// A port has one count for all who use it, so other jobs' traffic is included.
type NICUsage struct {
	Name string `json:"name"`
	Port uint8  `json:"port"`
	PCI  string `json:"pci,omitempty"`
	// Assumed is set if it is not known which GPUs the port serves.
	Assumed       bool `json:"assumed,omitempty"`
	ReceivedBytes Rise `json:"received_bytes,omitzero"`
	SentBytes     Rise `json:"sent_bytes,omitzero"`
	Drops         Rise `json:"drops,omitzero"`
}

// accountNICs adds the ports' latest readings to the running jobs.
func (t *Tracker) accountNICs() {
	if t.opts.Fabric == nil || len(t.entries) == 0 {
		return
	}
	nics := t.opts.Fabric.NICs()
	for _, e := range t.entries {
		if !e.job.Running() {
			continue
		}
		for i := range nics {
			t.accountNIC(e, &nics[i])
		}
	}
}

func (t *Tracker) accountNIC(e *entry, nic *topology.NIC) {
	j := &e.job
	serves := e.isServedBy(nic)
	at := slices.IndexFunc(j.NICs, func(u NICUsage) bool { return u.Name == nic.Name && u.Port == nic.Port })
	if at < 0 {
		if !serves || nic.State() != topology.StateUp {
			return
		}
		if len(j.NICs) >= maxNICs {
			t.engine.Limits().Reached(nicsLimit, "a job's report has only the first %d of its RDMA ports", maxNICs)
			return
		}
		at = len(j.NICs)
		j.NICs = append(j.NICs, NICUsage{Name: nic.Name, Port: nic.Port, PCI: nic.PCI.Known(), Assumed: !nic.GPUsKnown})
	}
	u := &j.NICs[at]
	if !serves {
		u.ReceivedBytes.pause()
		u.SentBytes.pause()
		u.Drops.pause()
		return
	}
	u.Drops.add(int64(nic.Drops), "")
	for i, rise := range []*Rise{&u.ReceivedBytes, &u.SentBytes} {
		if r := nic.Reading(trafficFields[i]); r.Value.Present() && r.Time.After(j.Start.Add(-nicLead)) {
			rise.add(r.Value.Int(), r.Source)
		}
	}
}

// isServedBy reports whether a port serves, or may serve, a GPU that the job holds now.
func (e *entry) isServedBy(nic *topology.NIC) bool {
	for i := range e.holds {
		h := &e.holds[i]
		if e.job.Devices[i].Released || h.frozen != nil {
			continue
		}
		if !nic.GPUsKnown || slices.ContainsFunc(nic.GPUs, func(gpu *device.Slot) bool { return gpu.PCI == h.key.PCI }) {
			return true
		}
	}
	return false
}

func nicFaults(s *subject) (cases []string) {
	for _, u := range s.NICs {
		serves := "serves"
		if u.Assumed {
			serves = "may serve"
		}
		port := fmt.Sprintf("%s/%d, which %s the job's GPUs,", u.Name, u.Port, serves)
		if u.Drops.Total == 1 {
			cases = append(cases, port+" went down.")
		} else if u.Drops.Total > 1 {
			cases = append(cases, fmt.Sprintf("%s went down %d times.", port, u.Drops.Total))
		}
	}
	return cases
}
