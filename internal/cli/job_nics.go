package cli

import (
	"fmt"

	"github.com/dustin/go-humanize"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

type jobNICReport struct {
	nicName
	Assumed       bool    `json:"assumed,omitempty"`
	ReceivedBytes *uint64 `json:"received_bytes,omitempty"`
	SentBytes     *uint64 `json:"sent_bytes,omitempty"`
	Drops         uint64  `json:"drops"`
}

func newJobNICReports(nics []*rdcdv1.JobNic) (reports []jobNICReport) {
	for _, n := range nics {
		reports = append(reports, jobNICReport{newNICName(n.GetId()), n.GetAssumed(), n.ReceivedBytes, n.SentBytes, n.GetDrops()})
	}
	return reports
}

func jobNICPage(nics []jobNICReport) *page {
	p := new(page)
	if len(nics) == 0 {
		return p
	}
	size := func(n *uint64) string {
		if n == nil {
			return ""
		}
		return humanize.Bytes(*n)
	}
	p.row()
	p.row("NIC", "RECEIVED", "SENT", "DROPS")
	for _, n := range nics {
		p.row(n.label(), size(n.ReceivedBytes), size(n.SentBytes), fmt.Sprint(n.Drops))
	}
	return p
}
