package cli

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

func TestHealthExitStatusFollowsTheWorstKnownVerdict(t *testing.T) {
	unknown := gpuHealthReport{Status: "unknown"}
	excused := gpuHealthReport{Status: "unknown", Excused: true}
	for name, c := range map[string]struct {
		report       healthReport
		want, strict int
	}{
		"pass":                  {healthReport{Status: "pass"}, 0, 0},
		"warning":               {healthReport{Status: "warn"}, 0, exitProblem},
		"failure and unknown":   {healthReport{Status: "fail", GPUs: []gpuHealthReport{unknown}}, exitProblem, exitProblem},
		"warning and unknown":   {healthReport{Status: "warn", GPUs: []gpuHealthReport{unknown}}, exitUnknown, exitProblem},
		"excused GPU":           {healthReport{Status: "pass", GPUs: []gpuHealthReport{excused}}, 0, 0},
		"unknown without a GPU": {healthReport{Status: "unknown"}, exitUnknown, exitUnknown},
	} {
		if got, strict := c.report.exitStatus(false), c.report.exitStatus(true); got != c.want || strict != c.strict {
			t.Errorf("%s: got %d, and %d with --strict; want %d and %d", name, got, strict, c.want, c.strict)
		}
	}
}

func TestHealthSummaryPutsFailuresFirstAndOmitsAcknowledgedFaults(t *testing.T) {
	report := healthReport{Status: "fail", GPUs: []gpuHealthReport{
		{PCI: "a", Status: "warn", Faults: []faultReport{{Rule: "hot", Severity: "warn"}}},
		{PCI: "b", Status: "pass"},
		{PCI: "c", Status: "fail", Faults: []faultReport{{Rule: "old", Severity: "fail", Acknowledged: true}, {Rule: "ecc", Severity: "fail"}}},
	}}
	if got, want := report.summary(), "FAIL: c ecc; a hot"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHealthListsTheMostSevereFaultsFirst(t *testing.T) {
	report := healthReport{
		Status: "fail", BlindSpots: []string{"no log"},
		Faults: []faultReport{{Rule: "nic", Severity: "warn", Evidence: "slow", Action: "reseat"}},
		GPUs: []gpuHealthReport{
			{PCI: "a", Faults: []faultReport{{Rule: "power_capped", Severity: "note", Evidence: "busy", Action: "nothing"}}},
			{PCI: "b", Reason: "asleep"},
			{PCI: "c", Faults: []faultReport{
				{Rule: "old", Severity: "fail", Evidence: "seen", Action: "replace", Acknowledged: true},
				{Rule: "ecc", Severity: "fail", Evidence: "2 errors", Action: "reset"},
			}},
		},
	}
	var out strings.Builder
	if err := report.write(&out); err != nil {
		t.Fatal(err)
	}
	want := `

FAIL          c           ecc: 2 errors
              what to do  reset
WARN          node        nic: slow
              what to do  reseat
unknown       b           asleep
acknowledged  c           old: seen
NOTE          a           power_capped: busy
blind         node        no log
`
	if !strings.HasSuffix(out.String(), want) {
		t.Errorf("got:\n%s\nwant it to end with:%s", &out, want)
	}
}

func TestUnknownJobEnergyIsNotReportedAsZero(t *testing.T) {
	job := &rdcdv1.Job{Id: "=job", Devices: []*rdcdv1.JobUsage{{}}}
	if total := newJobReport(job).EnergyJoules; total != nil {
		t.Errorf("an unmetered job used %v J", *total)
	}
	job.Devices = append(job.Devices, &rdcdv1.JobUsage{EnergyJoules: new(1.5)}, &rdcdv1.JobUsage{EnergyJoules: new(2.0)})
	if total := formatNumber(newJobReport(job).EnergyJoules); total != "3.5" {
		t.Errorf("the total is %q J, want 3.5", total)
	}
	var out strings.Builder
	if err := writeJob(&out, formatCSV, job); err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	energy := slices.Index(rows[0], "energy_joules")
	if rows[1][0] != "'=job" || rows[1][energy] != "" || rows[2][energy] != "1.5" {
		t.Errorf("got %q", rows)
	}
}

func TestStatusExplainsAbsentSourcesOnlyIfNoneServes(t *testing.T) {
	for fields, wantDetail := range map[uint32]bool{0: true, 5: false} {
		report := statusReport{Sources: []sourceReport{
			{Name: "amdgpu", State: "ready", Fields: fields},
			{Name: "nvml", State: notInstalled, Detail: "no such library"},
		}}
		var out strings.Builder
		if err := report.writeTable(&out, false); err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(out.String(), "nvml") || strings.Contains(out.String(), "no such library") != wantDetail {
			t.Errorf("with %d fields served:\n%s", fields, &out)
		}
	}
}
