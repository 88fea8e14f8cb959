package doctor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/crosscheck"
	"github.com/rdcd/rdcd/internal/terminal"
)

// JSON gives the whole report, fit for a terminal.
func (r *Report) JSON() string {
	encoded, _ := json.MarshalIndent(r, "", "  ") // a report is plain data
	return terminal.PrintableJSON(string(encoded) + "\n")
}

// Text gives the report on one screen, with the verdict last.
func (r *Report) Text() string {
	var s screen
	s.section("Node", r.nodeLine())
	s.section("Driver", r.driverLine())
	if r.Access != nil {
		s.section("Access", r.Access.userLine(), r.Access.nodesLine())
	}
	s.section("Libraries", r.libraryLines()...)
	s.section("Sources", r.sourceLines()...)
	s.section("GPUs", r.gpuLines()...)
	s.section("NICs", r.nicLines()...)
	s.section("Compiler", r.compilerLines()...)
	s.section("Read cost", r.costLines()...)
	s.WriteString("\n")
	for _, f := range r.mergedFindings() {
		s.section(strings.ToUpper(string(f.Severity)), f.Text)
		if f.Fix != "" {
			s.section("  fix", f.Fix)
		}
	}
	if len(r.Findings) > 0 {
		s.WriteString("\n")
	}
	s.WriteString(r.verdict() + "\n")
	return s.String()
}

// mergedFindings gives one note of each kind, since a check passes once for each GPU.
func (r *Report) mergedFindings() (shown []Finding) {
	notes := map[string]int{}
	for _, f := range r.Findings {
		if f.Severity == source.Note {
			notes[f.Code]++
		}
		if f.Severity != source.Note || notes[f.Code] == 1 {
			shown = append(shown, f)
		}
	}
	for i, f := range shown {
		if f.Severity == source.Note && notes[f.Code] > 1 {
			shown[i].Text += fmt.Sprintf(" (and %d more like it)", notes[f.Code]-1)
		}
	}
	return shown
}

func (r *Report) nodeLine() string {
	kernel, root := "", ""
	if r.Kernel != "" {
		kernel = "Linux " + r.Kernel
	}
	if r.Replay {
		root = "replayed from " + r.HostRoot + " without libraries"
	} else if r.HostRoot != "/" {
		root = "under " + r.HostRoot
	}
	return join(", ", kernel, root, "rdcd "+r.Version)
}

func (r *Report) driverLine() string {
	var parts []string
	for _, d := range r.Drivers {
		parts = append(parts, join(" ", cmp.Or(d.Name, "none"), d.Version, "on "+plural(len(d.GPUs), "GPU")))
	}
	return cmp.Or(join("; ", parts...), "no GPU on the PCI bus")
}

func (a *Access) userLine() string {
	groups := make([]string, len(a.Groups))
	for i, gid := range a.Groups {
		groups[i] = strconv.Itoa(gid)
	}
	return fmt.Sprintf("user %d; groups %s; %s", a.UID, crosscheck.Enumerate(groups), cmp.Or(strings.Join(a.Capabilities, ", "), "no "+capPerfmon))
}

func (a *Access) nodesLine() string {
	var kinds []DeviceNode
	counts := map[DeviceNode]int{}
	for _, n := range a.Nodes {
		n.Path = n.kind()
		counts[n]++
		if counts[n] == 1 {
			kinds = append(kinds, n)
		}
	}
	var parts []string
	for _, n := range kinds {
		count, verdict := "", "allowed"
		if strings.HasSuffix(n.Path, "*") {
			count = strconv.Itoa(counts[n]) + " of"
		}
		if n.Denied != "" {
			verdict = "DENIED: mode " + n.Mode + ", " + n.owner()
		}
		parts = append(parts, join(" ", count, n.Path, verdict))
	}
	return cmp.Or(join("; ", parts...), "no GPU device node in /dev")
}

func words(state string) string { return strings.ReplaceAll(state, "_", " ") }

func (r *Report) libraryLines() []string {
	var rows [][]string
	var absent []string
	for _, l := range r.Libraries {
		switch l.State {
		case source.NotInstalled.String():
			absent = append(absent, l.Name)
		case source.Ready.String():
			rows = append(rows, []string{l.Name, cmp.Or(l.Version, "-"), l.Path})
		default: // a finding has the detail
			rows = append(rows, []string{l.Name, words(l.State), l.Path})
		}
	}
	if len(absent) == 0 {
		return columns(rows)
	}
	return append(columns(rows), "not installed: "+strings.Join(absent, ", "))
}

// sourceLines names the sources by state, and gives what each that is ready offers.
func (r *Report) sourceLines() (lines []string) {
	var rest []string
	for _, state := range source.States() {
		var names []string
		for _, s := range r.Sources {
			if s.State == state.String() {
				names = append(names, s.summary())
			}
		}
		switch line := words(state.String()) + ": " + strings.Join(names, ", "); {
		case len(names) == 0:
		case state == source.Ready:
			lines = append(lines, line)
		default:
			rest = append(rest, line)
		}
	}
	if len(rest) > 0 {
		lines = append(lines, strings.Join(rest, "; "))
	}
	return lines
}

func (s Source) summary() string {
	if s.Fields == 0 || s.State != source.Ready.String() {
		return s.Name
	}
	return s.Name + " (" + plural(s.Fields, "field") + ")"
}

// gpuLines gives GPUs that are alike one row, so that an odd one stands out.
func (r *Report) gpuLines() (lines []string) {
	var rows [][]string
	var alike [][]Device
	for _, d := range r.Devices {
		if d.Partition != nil {
			continue
		}
		row := r.gpuRow(d)
		at := slices.IndexFunc(rows, func(o []string) bool { return slices.Equal(o, row) })
		if at < 0 {
			at = len(rows)
			rows = append(rows, row)
			alike = append(alike, nil)
		}
		alike[at] = append(alike[at], d)
	}
	for i := range rows {
		rows[i][0] = fmt.Sprintf("%d × %s", len(alike[i]), rows[i][0])
	}
	for i, line := range columns(rows) {
		var addresses []string
		for _, d := range alike[i] {
			addresses = append(addresses, d.PCI)
		}
		lines = append(lines, line, "    "+strings.Join(addresses, " "))
	}
	if len(lines) == 0 {
		return []string{"none"}
	}
	return lines
}

func (r *Report) gpuRow(gpu Device) []string {
	memory := ""
	mode := gpu.ComputePartition
	state := plural(gpu.Readings, "reading")
	partitions := 0
	for _, d := range r.Devices {
		if d.PCI == gpu.PCI && d.Partition != nil {
			partitions++
		}
	}
	if gpu.MemoryBytes > 0 {
		memory = humanize.IBytes(gpu.MemoryBytes)
	}
	if partitions > 0 {
		mode = join(", ", mode, plural(partitions, "partition"))
	}
	if gpu.Suspended {
		state = "suspended"
	}
	return []string{cmp.Or(gpu.Name, "unnamed GPU"), gpu.Architecture, memory, mode, state, "seen by " + strings.Join(gpu.SeenBy, ", ")}
}

func (r *Report) compilerLines() []string {
	var verdicts []string
	for _, d := range r.Devices {
		if d.CompilerTarget == nil {
			continue
		}
		verdict := "comgr supports " + d.Architecture
		if !*d.CompilerTarget {
			verdict = "comgr has no target for " + d.Architecture
		}
		if !slices.Contains(verdicts, verdict) {
			verdicts = append(verdicts, verdict)
		}
	}
	return verdicts
}

// costLines leaves out the fields that the GPU lacks, unless finding that out is slow too.
func (r *Report) costLines() (lines []string) {
	for _, s := range r.Sources {
		costs := slices.DeleteFunc(slices.Clone(r.Costs), func(c Cost) bool {
			return c.Source != s.Name || c.Absent != "" && c.Seconds < slowRead.Seconds()
		})
		if len(costs) == 0 {
			continue
		}
		slices.SortStableFunc(costs, func(a, b Cost) int { return cmp.Compare(b.Seconds, a.Seconds) })
		line := fmt.Sprintf("%s: median %s; slowest", s.Name, duration(costs[len(costs)/2].Seconds))
		for i, c := range costs {
			item := " " + c.Field + " " + duration(c.Seconds) + ","
			if i > 0 && len(line)+len(item) > width-labelWidth {
				break
			}
			if !slices.ContainsFunc(costs[:i], func(o Cost) bool { return o.ID == c.ID }) {
				line += item
			}
		}
		lines = append(lines, strings.TrimSuffix(line, ","))
	}
	return lines
}

// duration keeps two significant digits.
func duration(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	step := time.Nanosecond
	for d/step >= 100 {
		step *= 10
	}
	return d.Round(step).String()
}

func (r *Report) verdict() string {
	var counts []string
	for _, severity := range []source.Severity{source.Fault, source.Warning} {
		if n := r.count(severity); n > 0 {
			counts = append(counts, plural(n, string(severity)))
		}
	}
	verdict := "This node can be monitored"
	if !r.Monitorable {
		verdict = "This node cannot be monitored"
	}
	return join(": ", verdict, strings.Join(counts, ", ")) + "."
}
