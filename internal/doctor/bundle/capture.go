package bundle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/source/amdgpu"
)

const (
	fileTimeout    = 2 * time.Second
	captureTimeout = 20 * time.Second
	// A read that is stuck in the driver cannot be cancelled, and more would queue behind it.
	maxStuckReads = 2
	maxLinkHops   = 40
)

var (
	errAsleep  = errors.New("not read: the GPU is suspended")
	errStuck   = fmt.Errorf("no answer in %v", fileTimeout)
	errGivenUp = errors.New("not read: earlier files gave no answer")
)

// Capture is a copy of a node's files, with their identifiers still in them.
type Capture struct {
	entries tree
	unread  map[string]string
}

// Take copies what the amdgpu source reads below root, and the files that extra
// names. It wakes no GPU, and notes a file that blocks instead of waiting for it.
func Take(ctx context.Context, root string, extra []string) (*Capture, error) {
	sets, err := amdgpu.CaptureSets(root)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, captureTimeout)
	defer cancel()
	all := &Capture{entries: tree{"sys": {kind: directory}}, unread: map[string]string{}}
	var mu sync.Mutex
	var copiers sync.WaitGroup
	for _, set := range append(sets, amdgpu.CaptureSet{Passive: extra}) {
		copiers.Go(func() {
			c := copier{root: root, Capture: Capture{entries: tree{}, unread: map[string]string{}}}
			c.copySet(limited, set)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(all.entries, c.entries)
			maps.Copy(all.unread, c.unread)
		})
	}
	copiers.Wait()
	return all, ctx.Err()
}

// copier copies one set of files.
type copier struct {
	Capture
	root  string
	stuck int
}

func (c *copier) copySet(ctx context.Context, set amdgpu.CaptureSet) {
	for _, name := range c.match(set.Dir, set.Passive) {
		c.copyFile(ctx, name, "")
	}
	for _, name := range c.match(set.Dir, set.Waking) {
		c.copyFile(ctx, name, filepath.Join(c.root, set.Dir))
	}
}

func (c *copier) match(dir string, patterns []string) (names []string) {
	host := os.DirFS(c.root)
	for _, pattern := range patterns {
		pattern = path.Join(dir, pattern)
		found, _ := fs.Glob(host, pattern) // it fails only for a malformed pattern
		if _, err := fs.Lstat(host, pattern); err == nil {
			found = []string{pattern} // Glob skips a dangling link, such as one to a driver
		}
		names = append(names, found...)
	}
	return names
}

// copyFile adds a file, and the directories and links that lead to it. If gpu is set, it is the directory of the
// device that a read would wake.
func (c *copier) copyFile(ctx context.Context, name, gpu string) {
	resolved, mode, err := c.follow(name)
	if err != nil {
		c.unread[name] = cause(err)
		return
	}
	if mode.IsDir() {
		return
	}
	data, err := c.read(ctx, filepath.Join(c.root, resolved), mode, gpu)
	if err == nil {
		c.entries[resolved] = entry{file, data}
		return
	}
	c.unread[resolved] = cause(err)
	// A file that the chip does not support replays as a missing one. Any other
	// unreadable file is stored as a directory, so that reading it fails in the replay too.
	// If it were empty or missing, it could pass for "no bad pages" or lower an error total.
	if !errors.Is(err, unix.EOPNOTSUPP) && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENODATA) && !errors.Is(err, errAsleep) {
		c.entries[resolved] = entry{kind: directory}
	}
}

// follow resolves a path, and adds the directories and links that it passes.
func (c *copier) follow(name string) (resolved string, mode fs.FileMode, _ error) {
	resolved, mode = ".", fs.ModeDir
	for rest, hops := strings.Split(name, "/"), 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(filepath.Join(c.root, next))
		if err != nil {
			return "", 0, err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			mode = info.Mode()
			if mode.IsDir() && next != "." {
				c.entries[next] = entry{kind: directory}
			}
			continue
		}
		target, err := c.target(next)
		if err != nil {
			return "", 0, err
		}
		hops++
		if hops > maxLinkHops {
			return "", 0, unix.ELOOP
		}
		c.entries[next] = entry{link, target}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved, mode, nil
}

// target returns where a link points, as a relative path that stays in the root.
func (c *copier) target(name string) (string, error) {
	full := filepath.Join(c.root, name)
	target, err := os.Readlink(full)
	if err == nil && path.IsAbs(target) {
		target, err = filepath.Rel(filepath.Dir(full), target)
	}
	target = path.Clean(target)
	if err == nil && !staysInside(name, target) {
		err = errors.New("a link that leaves the host root")
	}
	return target, err
}

func (c *copier) read(ctx context.Context, name string, mode fs.FileMode, gpu string) (string, error) {
	switch {
	case !mode.IsRegular() && mode&fs.ModeNamedPipe == 0:
		return "", errors.New("not a regular file")
	case c.stuck >= maxStuckReads || ctx.Err() != nil:
		return "", errGivenUp
	}
	ctx, cancel := context.WithTimeout(ctx, fileTimeout)
	defer cancel()
	type result struct {
		data string
		err  error
	}
	done := make(chan result, 1)
	go func() {
		r := result{err: errAsleep}
		if gpu == "" || !amdgpu.Asleep(gpu) {
			r.data, r.err = readFile(name)
		}
		done <- r
	}()
	select {
	case r := <-done:
		return r.data, r.err
	case <-ctx.Done():
		c.stuck++
		return "", errStuck
	}
}

func readFile(name string) (string, error) {
	f, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close()
	var data bytes.Buffer
	data.Grow(2 * os.Getpagesize()) // gpu_metrics must come from one read
	if _, err := data.ReadFrom(io.LimitReader(f, maxFileBytes+1)); err != nil {
		return "", err
	}
	if data.Len() > maxFileBytes {
		return "", unix.EFBIG
	}
	return data.String(), nil
}

// cause leaves out the path, which holds the host root.
func cause(err error) string {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return err.Error()
}
