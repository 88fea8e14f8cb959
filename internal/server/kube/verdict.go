package kube

import (
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/health"
)

// maxReportAge is when a report no longer says anything of the present.
const maxReportAge = 2 * time.Minute

// verdict is what the cluster is told. The zero value is unknown, and changes nothing.
type verdict struct {
	known, failed bool
	// message names what failed. It has no counts, so it changes seldom.
	message string
}

func verdictOf(report *health.Report, now time.Time) verdict {
	if now.Sub(report.Time) > maxReportAge {
		return verdict{}
	}
	if report.Status == health.Fail {
		return verdict{known: true, failed: true, message: failures(report)}
	}
	// A warning outranks unknown in the node's status, but the GPU that cannot be
	// judged may be the one that failed.
	unjudged := slices.ContainsFunc(report.GPUs, func(g health.GPU) bool { return g.Status == health.Unknown && !g.Excused })
	if unjudged || report.Status == health.Unknown || report.Reason != "" {
		return verdict{}
	}
	return verdict{known: true, message: "no GPU has failed"}
}

func failures(report *health.Report) string {
	var found []string
	add := func(subject string, faults []health.Fault) {
		for _, f := range faults {
			if f.Counts() && f.Severity == health.Fail {
				found = append(found, subject+" "+f.Rule)
			}
		}
	}
	add("node", report.Faults)
	for _, g := range report.GPUs {
		add(g.PCI.String(), g.Faults)
	}
	return strings.Join(found, ", ")
}
