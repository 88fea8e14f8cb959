package doctor

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/crosscheck"
)

// The codes of doctor's own findings. A source or library in trouble has its state as its code.
const (
	codeNoGPU          = "no_gpu_readable"
	codeGPUProblem     = "gpu_problem"
	codeGPUHangs       = "gpu_hangs"
	codeGPUSilent      = "gpu_without_readings"
	codeReadHangs      = "read_hangs"
	codeNoDriver       = "gpu_without_driver"
	codeUnseen         = "gpu_without_source"
	codeNodeDenied     = "device_node_denied"
	codeNoPerfmon      = "no_cap_perfmon"
	codeProfilerSample = "profiler_sample"
	codeProfilerFailed = "profiler_sample_failed"
	codeTimingCut      = "timing_incomplete"
	codePaused         = "paused"
	codeSuspended      = "gpu_suspended"
)

const fixHungGPU = "look for the driver's messages in dmesg; the GPU may need a reset, or the node a power cycle"

// grouped gathers findings that differ only in what they are about, so that
// eight GPUs with one fault take one line. A %s in the text stands for the list.
type grouped struct {
	findings []source.Finding
	subjects [][]string
}

func (g *grouped) add(subject string, severity source.Severity, code, text, fix string) {
	f := source.Finding{Severity: severity, Code: code, Text: text, Fix: fix}
	at := slices.Index(g.findings, f)
	if at < 0 {
		at = len(g.findings)
		g.findings = append(g.findings, f)
		g.subjects = append(g.subjects, nil)
	}
	if !slices.Contains(g.subjects[at], subject) {
		g.subjects[at] = append(g.subjects[at], subject)
	}
}

func (g *grouped) list() []source.Finding {
	all := slices.Clone(g.findings)
	for i := range all {
		all[i].Text = strings.Replace(all[i].Text, "%s", crosscheck.Enumerate(g.subjects[i]), 1)
	}
	return all
}

func (e *examination) checkGPUs() []source.Finding {
	var g grouped
	readable := false
	for _, slot := range e.slots {
		o := e.outcomeOf(slot.Key)
		name := slot.PCI.String()
		readable = readable || o.readings > 0 || o.suspended
		switch {
		case slot.IsPartition():
		case slot.Problem != "":
			g.add(name, source.Fault, codeGPUProblem, "%s: "+slot.Problem, fixHungGPU)
		case o.hung:
			g.add(name, source.Fault, codeGPUHangs, "reading the sensors of %s hangs", fixHungGPU)
		case o.readings > 0 || o.suspended:
		case o.absence != "":
			g.add(name, source.Warning, codeGPUSilent, "no reading from %s: "+o.absence, fixHungGPU)
		case o.tried:
			g.add(name, source.Warning, codeGPUSilent, "the driver offers no reading of %s",
				"mount all of the node's /sys; in a guest, the host decides which sensors are passed on")
		case !e.paused():
			g.add(name, source.Warning, codeGPUSilent, "no source can read %s, which only a runtime sees",
				"mount the node's /sys, and check --host-root and --disabled-sources")
		}
	}
	if readable {
		return g.list()
	}
	return append([]source.Finding{e.whyNoGPU()}, g.list()...)
}

func (e *examination) whyNoGPU() source.Finding {
	f := source.Finding{Severity: source.Fault, Code: codeNoGPU, Text: "no GPU gives a reading", Fix: "fix the problems below"}
	held := slices.ContainsFunc(e.descriptions, func(d source.Description) bool { return d.State == source.Paused })
	switch {
	case len(e.slots)+len(e.cards) == 0 && !e.paused():
		f.Text = "no GPU was found"
		f.Fix = "check that lspci lists one; in a container, mount the node's /sys and give its parent as --host-root"
	case e.paused():
		f.Fix = e.pause().end + ", once whoever paused rdcd is done"
	case len(e.slots) == 0 && held:
		f.Fix = "run again with --active, which may wake a suspended GPU"
	case len(e.slots) == 0 && e.Bundle != "":
		f.Fix = "only amdgpu's GPUs replay; for others, read rdcd/report.txt in the bundle"
	}
	return f
}

// checkCards finds the GPUs on the bus that no discoverer lists.
func (e *examination) checkCards() []source.Finding {
	var g grouped
	for _, c := range e.cards {
		switch {
		case slices.ContainsFunc(e.slots, func(s device.Slot) bool { return s.PCI == c.Address }):
		case c.Driver == "":
			g.add(c.Address.String(), source.Warning, codeNoDriver, "no driver has the GPU at %s", e.vendor(c.Vendor).NoDriverFix)
		case c.Driver == passthroughDriver:
			g.add(c.Address.String(), source.Note, codeUnseen, "%s: passed through to a guest, and can be monitored only there", "")
		case !e.paused() && !e.wouldWake(c.Vendor) && e.Bundle == "":
			g.add(c.Address.String(), source.Warning, codeUnseen, "no source sees the GPU at %s, whose driver is "+c.Driver, e.vendor(c.Vendor).NoSourceFix)
		}
	}
	return g.list()
}

func (e *examination) checkAccess(a *Access) []source.Finding {
	if a == nil {
		return nil
	}
	var g grouped
	for _, n := range a.Nodes {
		if n.Denied == "" || slices.ContainsFunc(e.Vendors, func(v Vendor) bool { return v.CheckedNode == n.Path }) {
			continue
		}
		fix := "add rdcd's user to " + n.owner()
		if a.UID == 0 || slices.Contains(a.Groups, n.GID) {
			fix = "allow the device in the container or the systemd unit, and check that its group may read and write it"
		}
		g.add(n.Path, source.Warning, codeNodeDenied, "%s cannot be opened: "+n.Denied, fix)
	}
	for _, d := range e.descriptions {
		counts := slices.ContainsFunc(d.Fields, isProfiled)
		if counts && e.vendor(d.Vendor).ProfilerNeedsPerfmon && d.State == source.Ready && !a.mayProfile() {
			g.add(d.Name, source.Warning, codeNoPerfmon, "the counters of %s need CAP_PERFMON, which this process lacks",
				"give the daemon AmbientCapabilities=CAP_PERFMON, or its container --cap-add PERFMON")
		}
	}
	return g.list()
}

// stateFixes has the states that get a finding. NotInstalled is normal, and gets none.
var stateFixes = map[source.State]string{
	source.NotLoadable:  "install what it needs, or point --rocm-path at a complete installation",
	source.NoEntryPoint: "install a release of the library that has the symbol",
	source.InitFailed:   "run again with --log-level debug to see what it prints, and check that it matches the driver",
	source.Restarting:   "run again with --log-level debug to see what it prints; --disabled-sources turns it off",
}

func (e *examination) checkStates() []source.Finding {
	var g grouped
	add := func(name string, state source.State, detail string) {
		if fix, trouble := stateFixes[state]; trouble {
			// A detail may end with its own fix, after a semicolon.
			if at := strings.LastIndex(detail, "; "); at >= 0 {
				fix = cmp.Or(detail[at+2:], fix)
				detail = detail[:at]
			}
			g.add(name, source.Warning, state.String(), "%s: "+detail, fix)
		}
	}
	for _, d := range e.descriptions {
		for _, l := range d.Libraries {
			add(l.Name, l.State, l.Detail)
		}
		if !slices.ContainsFunc(d.Libraries, func(l source.Library) bool { return l.State == d.State }) {
			add(d.Name, d.State, d.Detail)
		}
	}
	return g.list()
}

// noteSkipped reports what was not examined, and why.
func (e *examination) noteSkipped() []source.Finding {
	var g grouped
	if p := e.pause(); p != nil {
		g.add(p.reason, source.Note, codePaused, "%s, so no library was asked", "")
	}
	for _, c := range e.cards {
		if c.sleeps() && !e.Active {
			g.add(c.Address.String(), source.Note, codeSuspended, "left asleep: %s; --active asks the libraries that would wake a GPU", "")
		}
	}
	return g.list()
}
