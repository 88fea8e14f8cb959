package rdma

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/sysfs"
)

// A failed query costs the firmware time, and on some ports a line in the kernel log.
const (
	readTimeout = 2 * time.Second
	// failuresInARow is how many files of a directory may fail before all are left alone.
	failuresInARow = 3
	minBackoff     = time.Minute
	maxBackoff     = time.Hour
	// statusBackoff is short, because health must soon see that a port is back.
	statusBackoff = 10 * time.Second
)

// backoff keeps a file or a directory from being read after a failure.
type backoff struct {
	until time.Time
	delay time.Duration
	why   source.Value
}

func (b backoff) active() bool { return b.delay > 0 && time.Now().Before(b.until) }

func (b backoff) next(why source.Value, longest time.Duration) backoff {
	delay := min(max(2*b.delay, minBackoff), longest)
	return backoff{until: time.Now().Add(delay), delay: delay, why: why}
}

// directory reads the files of one of a port's directories.
type directory struct {
	path           string
	longestBackoff time.Duration
	all            backoff
	files          map[string]backoff
	// failures counts the reads since the last that succeeded.
	failures int
}

func newDirectory(path string, longestBackoff time.Duration) *directory {
	return &directory{path: path, longestBackoff: longestBackoff, files: map[string]backoff{}}
}

// read returns a file's text, or why there is none.
func (d *directory) read(ctx context.Context, name string) source.Value {
	if b := d.files[name]; b.active() {
		return b.why
	}
	if d.all.active() {
		return d.all.why
	}
	text, err := readText(ctx, filepath.Join(d.path, name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return source.Absent(source.Unsupported, "")
	case err != nil:
		return d.fail(name, err)
	case strings.HasPrefix(text, "N/A"):
		return source.Absent(source.Unsupported, "the port has no performance agent")
	}
	d.failures = 0
	d.all = backoff{}
	delete(d.files, name)
	return source.Text(text)
}

func (d *directory) fail(name string, err error) source.Value {
	reason := source.Failed
	if errors.Is(err, fs.ErrPermission) {
		reason = source.Denied
	}
	why := source.Absent(reason, err.Error())
	// A file that is known to fail says nothing new about its neighbours.
	if _, known := d.files[name]; !known {
		d.failures++
	}
	d.files[name] = d.files[name].next(why, d.longestBackoff)
	if d.failures >= failuresInARow || errors.Is(err, sysfs.ErrBlocked) {
		d.all = d.all.next(why, d.longestBackoff)
	}
	return why
}

func readText(ctx context.Context, path string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return sysfs.ReadTextContext(ctx, path)
}
