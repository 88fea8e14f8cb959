package workload

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

const maxMappingBytes = 64 << 10

var (
	mappingName = regexp.MustCompile(`^(\d+)(?:\.(\d+))?$`)
	jobID       = regexp.MustCompile(`^[[:graph:]]{1,64}$`)
)

// mappings reads the files that a prolog writes for each GPU that it hands out.
// Only they show a GPU that a job holds and has never opened.
type mappings struct {
	root string
	dirs []string
}

func (m mappings) poll(_ context.Context, devices []device.Device) pollResult {
	dirs := m.dirs
	if len(dirs) == 0 {
		// Under a host root, var/run may be a link that leads out of it.
		dirs = []string{filepath.Join(m.root, "run/exporter"), filepath.Join(m.root, "var/run/exporter")}
	}
	found := pollResult{state: source.NotInstalled, detail: "no directory " + strings.Join(dirs, " or ") + ", so a Slurm job shows only once it uses a GPU"}
	var firstErr error
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		found.state = source.Ready
		found.detail = ""
		firstErr = cmp.Or(firstErr, err)
		entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !mappingName.MatchString(e.Name()) })
		if len(entries) > maxMappingFiles {
			entries = entries[:maxMappingFiles]
			text := fmt.Sprintf("only the first %d files of %s are read, so a Slurm job may show only once it uses a GPU", maxMappingFiles, dir)
			found.findings = []source.Finding{mappingFilesLimit.Finding(text)}
		}
		for _, entry := range entries {
			uses, err := readMapping(filepath.Join(dir, entry.Name()), resolver{root: m.root, devices: devices})
			found.allocations = append(found.allocations, uses...)
			firstErr = cmp.Or(firstErr, err)
		}
	}
	if firstErr != nil && len(devices) > 0 {
		found.detail = firstErr.Error()
	}
	return found
}

// readMapping reads a file whose name matches mappingName.
func readMapping(path string, r resolver) ([]Use, error) {
	text, err := readSmallFile(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && text == "" {
		return nil, nil // an epilog or a prolog is at work on it
	} else if err != nil {
		return nil, err
	}
	jobs, err := parseMapping(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	name := mappingName.FindStringSubmatch(filepath.Base(path))
	key, ok := r.mapped(name[1], name[2], text[0] == '{')
	if !ok {
		return nil, fmt.Errorf("%s: the node has no GPU of that number", path)
	}
	uses := make([]Use, len(jobs))
	for i, job := range jobs {
		uses[i] = Use{Device: key, Workload: job, Allocated: true}
	}
	return uses, nil
}

// parseMapping reads device-metrics-exporter's JSON object, or dcgm-exporter's job id on each line.
func parseMapping(text string) (jobs []Workload, err error) {
	if strings.HasPrefix(text, "{") {
		var job struct {
			ID        json.RawMessage `json:"SLURM_JOB_ID"`
			User      string          `json:"SLURM_JOB_USER"`
			Partition string          `json:"SLURM_JOB_PARTITION"`
		}
		if err := json.Unmarshal([]byte(text), &job); err != nil {
			return nil, fmt.Errorf("not a JSON object of strings: %w", err)
		}
		id := strings.TrimSpace(strings.Trim(string(job.ID), `"`))
		if !jobID.MatchString(id) || id == "null" {
			return nil, errors.New("SLURM_JOB_ID is missing or empty")
		}
		return []Workload{{JobID: id, User: job.User, JobPartition: job.Partition}}, nil
	}
	for _, line := range strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if id := strings.TrimSpace(line); jobID.MatchString(id) {
			jobs = append(jobs, Workload{JobID: id})
		} else if id != "" {
			return nil, fmt.Errorf("%.80q is no job id; write one on each line", id)
		}
	}
	return jobs, nil
}

// mapped resolves a file's name. AMD's exporter numbers partitions in place of
// their GPU; NVIDIA's numbers GPUs, and adds the instance after a dot.
func (r resolver) mapped(number, instance string, byAMD bool) (device.Key, bool) {
	if byAMD {
		return nth(slices.DeleteFunc(r.schedulable(), func(d device.Device) bool { return d.Vendor != device.AMD }), number)
	}
	gpus := r.gpus(device.NVIDIA)
	if len(gpus) == 0 {
		gpus = r.gpus(device.AMD)
	}
	gpu, ok := nth(gpus, number)
	if ok && instance != "" {
		return r.instanceOf(gpu, instance)
	}
	return gpu, ok
}

// readSmallFile follows no link and waits for no pipe, since others may write the directory.
func readSmallFile(path string) (string, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxMappingBytes {
		return "", fmt.Errorf("%s is not a plain file of at most %d KiB", path, maxMappingBytes>>10)
	}
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(file, maxMappingBytes), unicode.BOMOverride(transform.Nop)))
	return strings.TrimSpace(string(text)), err
}
