package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const notRead = "not read"

func writeJobTable(w io.Writer, jobs []jobReport, simulated bool) error {
	p := newPage(simulated)
	if len(jobs) == 0 {
		p.row("There is no such job. Pods and Slurm jobs appear on their own; `rdcd job run` makes others.")
		return p.write(w)
	}
	p.row("ID", "USER", "STATE", "STARTED", "TIME", "GPUS", "ENERGY", "IDLE", "ATTRIBUTED", "FINDING")
	for i := range jobs {
		j := &jobs[i]
		worst := ""
		if len(j.Findings) > 0 {
			worst = j.Findings[0].Kind
		}
		p.row(j.ID, cmp.Or(j.User, formatNumber(j.OwnerUID)), j.State, localTime(j.Start), formatSeconds(&j.Seconds), fmt.Sprint(len(j.Devices)),
			formatEnergy(j.EnergyJoules), j.idle(), j.attributed(), worst)
	}
	return p.write(w)
}

func writeJobPage(w io.Writer, j *jobReport) error {
	head := newPage(j.Simulated)
	table := new(page)
	head.row("Job", j.ID+" ("+j.State+")")
	if owner := j.owner(); owner != "" {
		head.row("Of", owner)
	}
	head.row("Time", formatSeconds(&j.Seconds)+" from "+localTime(j.Start))
	head.row("Energy", formatEnergy(j.EnergyJoules))
	head.row("Attributed", j.attributed())
	head.row("Idle", j.idle())
	if j.Gaps > 0 {
		head.row("Gaps", fmt.Sprintf("%d, of %s in all, while the daemon was not sampling", j.Gaps, formatSeconds(&j.GapSeconds)))
	}
	if len(j.Processes) > 0 {
		var names []string
		for _, p := range j.Processes {
			names = append(names, strings.TrimSpace(fmt.Sprint(p.PID, " ", p.Name)))
		}
		head.row("Processes", strings.Join(names, ", "))
	}
	for _, e := range j.Events {
		head.row("Event", fmt.Sprintf("%s, GPU %s, %d × %s: %s", localTime(e.Time), cmp.Or(formatNumber(e.GPU), e.PCI), e.Count, e.Kind, e.Message))
	}
	head.row()
	table.row("GPU", "ENERGY", "FROM", "POWER (MAX)", "UTIL (MAX)", "MEMORY MAX", "TEMP MAX", "IDLE", "THROTTLED", "ECC CE/UE", "HELD")
	for _, u := range j.Devices {
		table.row(u.cells()...)
	}
	findings := new(page)
	for _, f := range j.Findings {
		findings.row()
		findings.row(f.Kind + ": " + f.Evidence)
		findings.row(f.Advice)
	}
	_, err := io.WriteString(w, head.String()+table.String()+jobNICPage(j.NICs).String()+timelinePage(j).String()+findings.String())
	return err
}

// owner says whose the job is, as far as that is known.
func (j *jobReport) owner() string {
	var parts []string
	add := func(name, value string) {
		if value != "" {
			parts = append(parts, name+" "+value)
		}
	}
	add("user", j.User)
	add("account", j.Account)
	add("partition", j.JobPartition)
	add("node", j.Node)
	add("array task", j.ArrayID)
	if j.Restarts > 0 {
		add("attempt", fmt.Sprint(j.Restarts+1))
	}
	for _, name := range slices.Sorted(maps.Keys(j.Labels)) {
		add(name, j.Labels[name])
	}
	return strings.Join(parts, ", ")
}

// attributed gives the job's own energy, and how a shared device's was split.
func (j *jobReport) attributed() string {
	text := formatEnergy(j.AttributedJoules)
	if j.Within != "" {
		return text + " (within " + j.Within + ")"
	}
	for _, u := range j.Devices {
		if u.AttributionMethod != "" && u.AttributionMethod != "exclusive" {
			return text + " (shared: " + u.AttributionMethod + ")"
		}
	}
	return text
}

func (u usageReport) label() string {
	label := cmp.Or(formatNumber(u.GPU), u.PCI)
	if u.Partition != nil {
		label += "." + formatNumber(u.Partition)
	}
	return label
}

func (u usageReport) cells() []string {
	method := u.EnergyMethod
	eccErrors := ""
	if u.EnergyJoules == nil {
		method = "-"
	}
	if u.UnmeteredSeconds >= 1 && u.EnergyJoules != nil {
		method += ", " + formatSeconds(&u.UnmeteredSeconds) + " unmetered"
	}
	if u.Correctable != nil || u.Uncorrectable != nil {
		eccErrors = cmp.Or(formatNumber(u.Correctable), "-") + "/" + cmp.Or(formatNumber(u.Uncorrectable), "-")
	}
	cell := func(name string, text func(statisticReport) string) string {
		if s, ok := u.Statistics[name]; ok {
			return text(s)
		}
		return notRead
	}
	return []string{
		u.label(), formatEnergy(u.EnergyJoules), method,
		cell("power_watts", func(s statisticReport) string { return fmt.Sprintf("%.0f W (%.0f)", s.Mean, s.Max) }),
		cell("utilization_ratio", func(s statisticReport) string { return fmt.Sprintf("%.0f %% (%.0f)", 100*s.Mean, 100*s.Max) }),
		cell("memory_used_bytes", func(s statisticReport) string { return humanize.IBytes(uint64(s.Max)) }),
		cell("temperature_celsius", func(s statisticReport) string { return fmt.Sprintf("%.0f °C", s.Max) }),
		formatSeconds(u.IdleSeconds), formatSeconds(u.ThrottledSeconds), cmp.Or(eccErrors, notRead), formatSeconds(&u.HeldSeconds),
	}
}

// idle gives the time that the job's devices sat idle, added up, and its share of the time for which that was known.
func (j *jobReport) idle() string {
	var observed float64
	for _, u := range j.Devices {
		observed += u.ObservedSeconds
	}
	// An older daemon does not give that time.
	observed = cmp.Or(observed, j.Seconds*float64(len(j.Devices)))
	if j.IdleSeconds == nil || observed <= 0 {
		return notRead
	}
	return fmt.Sprintf("%s (%.0f %%)", formatSeconds(j.IdleSeconds), min(100, 100**j.IdleSeconds/observed))
}

func formatEnergy(joules *float64) string {
	const kilowattHour = 3.6e6
	switch {
	case joules == nil:
		return notRead
	case *joules >= kilowattHour:
		return fmt.Sprintf("%.2f kWh", *joules/kilowattHour)
	default:
		return humanize.SIWithDigits(*joules, 2, "J")
	}
}

func formatSeconds(seconds *float64) string {
	if seconds == nil {
		return notRead
	}
	d := time.Duration(*seconds * float64(time.Second))
	if d < time.Minute {
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
