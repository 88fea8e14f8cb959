package job

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/workload"
)

const (
	// devicesPerPage keeps a page of jobs well under a client's default 4 MiB.
	devicesPerPage = 256
	// filesPerPage bounds the work for one page, however few jobs match.
	filesPerPage = 1024
)

// The states of a job.
const (
	StateRunning   = "running"
	StateEnded     = "ended"
	StateAbandoned = "abandoned"
)

func (j *Job) state() string {
	switch {
	case j.Running():
		return StateRunning
	case j.Abandoned:
		return StateAbandoned
	default:
		return StateEnded
	}
}

// lookUp returns the entry of an id, or nil. That of an archived job is not in
// t.entries. It may read the disk, so the caller does not hold mu.
func (t *Tracker) lookUp(id string) *entry {
	t.mu.Lock()
	e := t.entries[id]
	t.mu.Unlock()
	if e != nil {
		return e
	}
	if job, ok := t.history.get(id); ok && job.ID == id {
		return storedEntry(job)
	}
	return nil
}

// Get returns a job's report. A batch job also answers to the scheduler's own id,
// unless an operator has started a job of that id.
func (t *Tracker) Get(id string) (Job, error) {
	exact, found := t.named(id)
	if found && exact.Owner == nil {
		return exact, nil
	}
	for _, scheduler := range workload.Schedulers {
		if job, ok := t.named(batchID(scheduler, id)); ok {
			return job, nil
		}
	}
	if !found {
		return Job{}, notFound(id)
	}
	return exact, nil
}

// named finds a job by its id or its alias.
func (t *Tracker) named(id string) (Job, bool) {
	if job, found := t.namedInMemory(id); found {
		return job, true
	}
	return t.history.get(id)
}

func (t *Tracker) namedInMemory(id string) (Job, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[id]; e != nil {
		return e.report(), true
	}
	for _, e := range t.entries {
		if id != "" && e.job.alias() == id {
			return e.report(), true
		}
	}
	return Job{}, false
}

// Filter selects the jobs that match each of its members that is set.
type Filter struct {
	IDPrefix string
	// User is a name, or the user id of a job's owner.
	User  string
	State string
	// A job matches if it ran at some time between Since and Until.
	Since, Until time.Time
}

func (f *Filter) matches(j *Job) bool {
	isUsers := f.User == j.Workload.User || j.Owner != nil && f.User == fmt.Sprint(*j.Owner)
	return strings.HasPrefix(j.ID, f.IDPrefix) && (f.User == "" || isUsers) && (f.State == "" || f.State == j.state()) &&
		(j.Running() || !j.End.Before(f.Since)) && (f.Until.IsZero() || j.Start.Before(f.Until))
}

func (j *Job) position() string { return state.Position(j.Start, j.ID) }

// List returns a page of reports in the order of their starts, and the token of the
// next page if there may be one. Jobs that come and go meanwhile shift nothing.
func (t *Tracker) List(f Filter, token string) (page []Job, next string, _ error) {
	if _, ok := state.PositionTime(token); token != "" && !ok {
		return nil, "", fmt.Errorf("%w: the page token is not one that ListJobs gave", telemetry.ErrInvalid)
	}
	if !slices.Contains([]string{"", StateRunning, StateEnded, StateAbandoned}, f.State) {
		return nil, "", fmt.Errorf("%w: %.40q is no state; use %s, %s or %s", telemetry.ErrInvalid, f.State, StateRunning, StateEnded, StateAbandoned)
	}
	// Memory comes first, so that a job that is archived meanwhile is not missed.
	jobs, inMemory := t.listMemory(&f)
	archived, next, err := t.history.list(&f, token, inMemory)
	if err != nil {
		return nil, "", err
	}
	byPosition := map[string]*Job{}
	var positions []string
	for _, j := range slices.Concat(jobs, archived) {
		if position := j.position(); position >= token && (next == "" || position < next) {
			byPosition[position] = j
			positions = append(positions, position)
		}
	}
	slices.Sort(positions)
	free := devicesPerPage
	for _, position := range positions {
		if free <= 0 {
			next = position
			break
		}
		page = append(page, *byPosition[position])
		free -= max(1, len(byPosition[position].Devices))
	}
	slices.SortFunc(page, func(a, b Job) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.ID, b.ID)) })
	return page, next, nil
}

// listMemory returns the matching jobs that are in memory, and the ids of all that are.
func (t *Tracker) listMemory(f *Filter) (jobs []*Job, ids map[string]bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ids = map[string]bool{}
	for id, e := range t.entries {
		ids[id] = true
		if f.matches(cmp.Or(e.frozenReport, &e.job)) {
			jobs = append(jobs, new(e.report()))
		}
	}
	return jobs, ids
}

// list returns about a page of the archived jobs, and the position at which it stopped short.
func (h *history) list(f *Filter, from string, skipped map[string]bool) (jobs []*Job, next string, _ error) {
	if h.archive == nil || f.State == StateRunning {
		return nil, "", nil
	}
	read := 0
	free := devicesPerPage
	for file, err := range h.archive.Files(from) {
		start, _ := state.PositionTime(file.Position)
		switch {
		case err != nil:
			return nil, "", fmt.Errorf("listing the ended jobs: %w", err)
		case !f.Until.IsZero() && !start.Before(f.Until):
			return jobs, "", nil
		case free <= 0 || read >= filesPerPage:
			return jobs, file.Position, nil
		case start.Before(f.Since) && file.End().Before(f.Since):
			continue
		}
		read++
		job, err := h.archive.Read(file)
		h.logUnreadable(err)
		if err == nil && !skipped[job.ID] && f.matches(&job) {
			jobs = append(jobs, &job)
			free -= max(1, len(job.Devices))
		}
	}
	return jobs, "", nil
}
