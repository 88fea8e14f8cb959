package cli

import (
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"time"
)

// writeJobCSV has a row for each device of each job. What is not known is empty.
func writeJobCSV(w io.Writer, jobs []jobReport) error {
	header := []string{
		"id", "namespace", "pod", "job_id", "user", "state", "start", "end", "seconds", "gap_seconds", "simulated", "gpu", "pci", "partition",
		"energy_joules", "energy_method", "unmetered_seconds", "idle_seconds", "throttled_seconds", "correctable_errors", "uncorrectable_errors",
	}
	for _, s := range statistics {
		header = append(header, s.name+"_mean", s.name+"_min", s.name+"_max", s.name+"_deviation")
	}
	header = append(header, "attributed_energy_joules", "attribution_method", "held_seconds", "within",
		"job_partition", "account", "node", "array_id", "restarts", "pod_uid", "findings")
	rows := [][]string{header}
	for i := range jobs {
		for _, u := range jobs[i].Devices {
			rows = append(rows, csvRow(&jobs[i], u))
		}
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func csvRow(j *jobReport, u usageReport) []string {
	end := ""
	if !j.End.IsZero() {
		end = j.End.Format(time.RFC3339)
	}
	row := []string{
		csvText(j.ID), csvText(j.Namespace), csvText(j.Pod), csvText(j.JobID), csvText(j.User), j.State, j.Start.Format(time.RFC3339), end,
		formatNumber(&j.Seconds), formatNumber(&j.GapSeconds), strconv.FormatBool(j.Simulated), formatNumber(u.GPU), csvText(u.PCI), formatNumber(u.Partition),
		formatNumber(u.EnergyJoules), u.EnergyMethod, formatNumber(&u.UnmeteredSeconds), formatNumber(u.IdleSeconds), formatNumber(u.ThrottledSeconds),
		formatNumber(u.Correctable), formatNumber(u.Uncorrectable),
	}
	for _, statistic := range statistics {
		if s, ok := u.Statistics[statistic.name]; ok {
			row = append(row, formatNumber(&s.Mean), formatNumber(&s.Min), formatNumber(&s.Max), formatNumber(&s.Deviation))
		} else {
			row = append(row, "", "", "", "")
		}
	}
	var kinds []string
	for _, f := range j.Findings {
		kinds = append(kinds, f.Kind)
	}
	return append(row, formatNumber(u.AttributedJoules), u.AttributionMethod, formatNumber(&u.HeldSeconds), csvText(j.Within),
		csvText(j.JobPartition), csvText(j.Account), csvText(j.Node), csvText(j.ArrayID), formatNumber(&j.Restarts), csvText(j.PodUID), csvText(strings.Join(kinds, " ")))
}
