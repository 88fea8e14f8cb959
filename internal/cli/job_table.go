package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

func writeJobTable(w io.Writer, jobs []jobReport, simulated bool) error {
	p := newPage(simulated)
	if len(jobs) == 0 {
		p.row("There is no such job. Pods and Slurm jobs appear on their own; `rdcd job run` makes others.")
		return p.write(w)
	}
	p.row("ID", "USER", "STATE", "STARTED", "TIME", "GPUS", "ENERGY", "IDLE")
	for i := range jobs {
		j := &jobs[i]
		p.row(j.ID, cmp.Or(j.User, formatNumber(j.OwnerUID)), j.State, localTime(j.Start), formatSeconds(&j.Seconds), fmt.Sprint(len(j.Devices)), formatEnergy(j.EnergyJoules), j.idle())
	}
	return p.write(w)
}

func writeJobPage(w io.Writer, j *jobReport) error {
	head := newPage(j.Simulated)
	table := new(page)
	head.row("Job", j.ID+" ("+j.State+")")
	head.row("Time", formatSeconds(&j.Seconds)+" from "+localTime(j.Start))
	head.row("Energy", formatEnergy(j.EnergyJoules))
	head.row("Idle", j.idle())
	if j.Gaps > 0 {
		head.row("Gaps", fmt.Sprintf("%d, of %s in all, while the daemon was down", j.Gaps, formatSeconds(&j.GapSeconds)))
	}
	if len(j.Processes) > 0 {
		var names []string
		for _, p := range j.Processes {
			names = append(names, strings.TrimSpace(fmt.Sprint(p.PID, " ", p.Name)))
		}
		head.row("Processes", strings.Join(names, ", "))
	}
	head.row()
	table.row("GPU", "ENERGY", "FROM", "POWER (MAX)", "UTIL (MAX)", "MEMORY MAX", "TEMP MAX", "IDLE", "THROTTLED", "ECC CE/UE")
	for _, u := range j.Devices {
		table.row(u.cells()...)
	}
	_, err := io.WriteString(w, head.String()+table.String())
	return err
}

func (u usageReport) cells() []string {
	label := cmp.Or(formatNumber(u.GPU), u.PCI)
	method := u.EnergyMethod
	errors := ""
	if u.Partition != nil {
		label += "." + formatNumber(u.Partition)
	}
	if u.UnmeteredSeconds >= 1 && u.EnergyJoules != nil {
		method += ", " + formatSeconds(&u.UnmeteredSeconds) + " unmetered"
	}
	if u.Correctable != nil || u.Uncorrectable != nil {
		errors = cmp.Or(formatNumber(u.Correctable), "-") + "/" + cmp.Or(formatNumber(u.Uncorrectable), "-")
	}
	cell := func(name string, text func(statisticReport) string) string {
		if s, ok := u.Statistics[name]; ok {
			return text(s)
		}
		return "none"
	}
	return []string{
		label, formatEnergy(u.EnergyJoules), method,
		cell("power_watts", func(s statisticReport) string { return fmt.Sprintf("%.0f W (%.0f)", s.Mean, s.Max) }),
		cell("utilization_ratio", func(s statisticReport) string { return fmt.Sprintf("%.0f %% (%.0f)", 100*s.Mean, 100*s.Max) }),
		cell("memory_used_bytes", func(s statisticReport) string { return humanize.IBytes(uint64(s.Max)) }),
		cell("temperature_celsius", func(s statisticReport) string { return fmt.Sprintf("%.0f °C", s.Max) }),
		formatSeconds(u.IdleSeconds), formatSeconds(u.ThrottledSeconds), cmp.Or(errors, "none"),
	}
}

// idle gives the time that the job's devices sat idle, added up, and its share of their time.
func (j *jobReport) idle() string {
	if j.IdleSeconds == nil || j.Seconds <= 0 {
		return "none"
	}
	return fmt.Sprintf("%s (%.0f %%)", formatSeconds(j.IdleSeconds), min(100, 100**j.IdleSeconds/j.Seconds/float64(len(j.Devices))))
}

func formatEnergy(joules *float64) string {
	const kilowattHour = 3.6e6
	switch {
	case joules == nil:
		return "none"
	case *joules >= kilowattHour:
		return fmt.Sprintf("%.2f kWh", *joules/kilowattHour)
	default:
		return humanize.SIWithDigits(*joules, 2, "J")
	}
}

func formatSeconds(seconds *float64) string {
	if seconds == nil {
		return "none"
	}
	d := time.Duration(*seconds * float64(time.Second))
	if d < time.Minute {
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
