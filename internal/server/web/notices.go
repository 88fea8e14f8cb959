package web

import "github.com/rdcd/rdcd/internal/source"

// notice is something that the verdict leaves out, and that must not be missed.
type notice struct {
	Status, Name, Text, Fix string
	// Anchor is the id of the element that says more.
	Anchor string
}

// notices gathers grave findings, broken sources and acknowledged faults for the top of the page.
func notices(v *view) (all []notice) {
	for _, f := range v.Findings {
		if f.Severity != source.Note {
			all = append(all, notice{Status: string(f.Severity), Name: f.Code, Text: f.Text, Fix: f.Fix, Anchor: "findings"})
		}
	}
	for _, s := range v.Sources {
		if s.Status == "fail" || s.Status == "warn" {
			all = append(all, notice{Status: "warning", Name: s.Name, Text: s.Detail, Anchor: "sources"})
		}
	}
	for i := range v.GPUs {
		g := &v.GPUs[i]
		for _, f := range g.Faults {
			if f.Acknowledged {
				all = append(all, notice{Status: f.Status, Name: g.Title + " " + f.Rule, Text: f.Evidence, Anchor: "gpu-" + g.PCI})
			}
		}
	}
	return all
}
