// Package allocation keeps the files in which a scheduler's prolog and epilog tell
// the daemon which GPUs a job was given, and when. They are files and not calls, so
// that nothing is lost while the daemon is down.
package allocation

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"
)

// DefaultDir is emptied by a reboot, which also ends every job.
const DefaultDir = "/run/rdcd-jobs"

const maxFileBytes = 1 << 20

// Allocation is one attempt of one job on this node.
type Allocation struct {
	JobID     string `json:"job_id"`
	ArrayID   string `json:"array_id,omitempty"`
	Restarts  int    `json:"restarts,omitempty"`
	User      string `json:"user,omitempty"`
	Account   string `json:"account,omitempty"`
	Partition string `json:"partition,omitempty"`
	Node      string `json:"node,omitempty"`
	GPUs      []GPU  `json:"gpus"`

	Start time.Time `json:"start"`
	// End is zero until the epilog has run. After that the file does not change.
	End time.Time `json:"end,omitzero"`
}

// GPU is a GPU or partition, as the scheduler names it.
type GPU struct {
	Index int `json:"index"`
	// Files are its device files. Without them, Index counts in the order of PCI addresses.
	Files []string `json:"files,omitempty"`
}

// Dir is a directory of allocations, with a file for each.
type Dir string

var fileName = regexp.MustCompile(`^\d+-\d+\.json$`)

// Name returns the name of the allocation's file.
func (a *Allocation) Name() string { return fmt.Sprintf("%s-%d.json", a.JobID, a.Start.UnixNano()) }

// Path returns the path of a file.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

// Write replaces an allocation's file in one step.
func (d Dir) Write(a Allocation) error {
	if !fileName.MatchString(a.Name()) {
		return fmt.Errorf("%q is not a job's number", a.JobID)
	}
	text, err := json.Marshal(a)
	if err != nil {
		return err
	}
	// The daemon runs as another user, so the caller's umask must not apply.
	if err := os.Mkdir(string(d), 0o755); err == nil {
		if err := os.Chmod(string(d), 0o755); err != nil {
			return err
		}
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	temp, err := os.CreateTemp(string(d), ".new")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(text)
	if err := errors.Join(err, temp.Chmod(0o644), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), d.Path(a.Name()))
}

// List returns the names of the files, sorted. It refuses a directory in which other
// users could make up a job.
func (d Dir) List() ([]string, error) {
	info, err := os.Stat(string(d))
	if err != nil {
		return nil, err
	}
	owner, ok := info.Sys().(*syscall.Stat_t)
	if !ok || owner.Uid != 0 && int(owner.Uid) != os.Geteuid() || info.Mode().Perm()&0o022 != 0 {
		return nil, fmt.Errorf("%s is ignored, since other users can write to it; give it to root, with mode 0755", d)
	}
	entries, err := os.ReadDir(string(d))
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !e.Type().IsRegular() || !fileName.MatchString(e.Name()) })
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Read reads one of the files that List names.
func (d Dir) Read(name string) (a Allocation, _ error) {
	file, err := os.Open(d.Path(name))
	if err != nil {
		return a, err
	}
	defer file.Close()
	if err := json.NewDecoder(io.LimitReader(file, maxFileBytes)).Decode(&a); err != nil {
		return a, fmt.Errorf("%s: %w; remove it", file.Name(), err)
	}
	if a.Name() != name {
		return a, fmt.Errorf("%s holds another job than its name says; remove it", file.Name())
	}
	return a, nil
}
