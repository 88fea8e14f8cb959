package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/workload/allocation"
)

// prologFiles reads the files of `rdcd slurm prolog`, and those of other exporters' prologs.
type prologFiles struct {
	mappings mappings
	dir      allocation.Dir
	resolved resolvedIDs
	// ended holds the files that can no longer change, by name.
	ended map[string][]Use
	// lastEnded is returned again while it is current, so that a reader can tell by its address.
	lastEnded []Use
}

func newPrologFiles(root string, mappingDirs []string) *prologFiles {
	return &prologFiles{mappings: mappings{root, mappingDirs}, dir: allocation.Dir(filepath.Join(root, allocation.DefaultDir)), resolved: resolvedIDs{}}
}

func (p *prologFiles) poll(ctx context.Context, devices []device.Device) pollResult {
	found := p.mappings.poll(ctx, devices)
	names, err := p.dir.List()
	if errors.Is(err, fs.ErrNotExist) {
		return found
	}
	if found.state != source.Ready {
		found = pollResult{state: source.Ready}
	}
	held, ended, readErr := p.read(names, resolver{p.mappings.root, devices, p.resolved})
	if err = cmp.Or(err, readErr); err != nil && len(devices) > 0 {
		found.detail = err.Error()
	}
	if len(ended) > maxEndedUses {
		ended = ended[:maxEndedUses]
		text := fmt.Sprintf("ended jobs on more than %d GPUs wait in %s; the rest get their records as these are reported", maxEndedUses, p.dir)
		found.findings = append(found.findings, endedLimit.Finding(text))
	}
	// A site may have both kinds of prolog. Ours tells more.
	found.allocations = slices.DeleteFunc(found.allocations, func(u Use) bool { return hasJob(held, u.JobID) || hasJob(ended, u.JobID) })
	found.allocations = append(found.allocations, held...)
	same := func(a, b Use) bool { return a.Device == b.Device && a.JobID == b.JobID && a.End.Equal(b.End) }
	if !slices.EqualFunc(p.lastEnded, ended, same) {
		p.lastEnded = ended
	}
	found.ended = p.lastEnded
	return found
}

func hasJob(uses []Use, id string) bool {
	return slices.ContainsFunc(uses, func(u Use) bool { return u.JobID == id })
}

// read returns what it can, and the first error.
func (p *prologFiles) read(names []string, r resolver) (held, ended []Use, first error) {
	known := p.ended
	p.ended = map[string][]Use{}
	for _, name := range names {
		uses := known[name]
		var err error
		if uses == nil {
			uses, err = p.readOne(name, r)
			first = cmp.Or(first, err)
		}
		switch {
		case len(uses) == 0:
		case uses[0].End.IsZero():
			held = append(held, uses...)
		default:
			ended = append(ended, uses...)
			if err == nil && len(ended) <= maxEndedUses {
				p.ended[name] = uses
			}
		}
	}
	return held, ended, first
}

func (p *prologFiles) readOne(name string, r resolver) (uses []Use, _ error) {
	a, err := p.dir.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // it has just been reported
	} else if err != nil {
		return nil, err
	}
	use := Use{
		Workload: Workload{JobID: a.JobID, JobPartition: a.Partition, User: a.User}.clean(), Allocated: true, Start: a.Start, End: a.End,
		Details: Details{Scheduler: Slurm, Account: clean(a.Account), Node: clean(a.Node), ArrayID: clean(a.ArrayID), Restarts: a.Restarts},
	}
	for _, gpu := range a.GPUs {
		key, ok := r.allocated(gpu)
		if !ok {
			err = fmt.Errorf("job %s has Slurm's GPU %d %v, which is no GPU that the daemon sees", a.JobID, gpu.Index, gpu.Files)
		} else if !slices.ContainsFunc(uses, func(u Use) bool { return u.Device == key }) {
			use.Device = key
			uses = append(uses, use)
		}
	}
	return uses, err
}
