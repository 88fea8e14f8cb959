package workload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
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
	// files holds what each file meant with these devices, by name.
	files   map[string]allocationFile
	devices []device.Device
	// lastEnded is returned again until the list changes, so that a reader need only compare addresses.
	lastEnded []Use
}

type allocationFile struct {
	size int64
	uses []Use
	err  error
}

func (f allocationFile) hasEnded() bool { return len(f.uses) > 0 && !f.uses[0].End.IsZero() }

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
	err = cmp.Or(err, readErr)
	if err != nil && len(devices) > 0 {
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
	known := p.files
	if !slices.Equal(p.devices, r.devices) {
		known = nil
	}
	p.devices = r.devices
	p.files = map[string]allocationFile{}
	for _, name := range names {
		file := known[name]
		if !file.hasEnded() {
			file = p.reread(name, file, r)
		}
		if len(ended) <= maxEndedUses {
			p.files[name] = file
		}
		first = cmp.Or(first, file.err)
		if file.hasEnded() {
			ended = append(ended, file.uses...)
		} else {
			held = append(held, file.uses...)
		}
	}
	return held, ended, first
}

// reread reads a file again if its size has changed. The only change, the epilog's, makes it longer.
func (p *prologFiles) reread(name string, file allocationFile, r resolver) allocationFile {
	info, err := os.Stat(p.dir.Path(name))
	if err != nil {
		return allocationFile{} // the epilog has just removed it
	}
	if info.Size() != file.size || file.err != nil || file.uses == nil {
		file.size = info.Size()
		file.uses, file.err = p.readOne(name, r)
	}
	return file
}

func (p *prologFiles) readOne(name string, r resolver) (uses []Use, _ error) {
	a, err := p.dir.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // the epilog has just removed it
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
