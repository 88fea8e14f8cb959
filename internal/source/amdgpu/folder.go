package amdgpu

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	pageSize = 4096
	closed   = -1

	// sysfs does not show that a folder has changed, so what is known about one
	// expires: soon at first, while the driver may still be adding files.
	shortestTrust = 2 * time.Second
	longestTrust  = time.Minute

	// A second change within one tick of the file system's clock leaves no trace.
	timestampGrain = 50 * time.Millisecond
)

// tree holds the open files below one folder for one goroutine at a time. It
// works in passes, and reads each file at most once in a pass.
type tree struct {
	top folder
	// sysfs is false for a tree of plain files, which can be replaced under an
	// open descriptor.
	sysfs bool
	// trouble, if set, is told of each failed read that an operator could act on.
	trouble func(path string, err unix.Errno)

	pass    uint64
	now     time.Time
	done    <-chan struct{}
	trust   time.Duration
	expiry  time.Time
	scratch [pageSize]byte
}

func newTree(path string, sysfs bool) *tree {
	t := &tree{sysfs: sysfs}
	t.top = folder{tree: t, path: path, fd: closed}
	return t
}

func isSysfs(path string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(path, &fs) == nil && fs.Type == unix.SYSFS_MAGIC
}

// begin starts a pass.
func (t *tree) begin(ctx context.Context) {
	t.pass++
	t.now, t.done = time.Now(), ctx.Done()
	if t.sysfs && !t.now.Before(t.expiry) {
		t.top.close()
		t.trust = min(max(2*t.trust, shortestTrust), longestTrust)
		t.expiry = t.now.Add(t.trust)
	}
}

// reset closes everything, and forgets which files are missing.
func (t *tree) reset() {
	t.top.close()
	t.trust, t.expiry = 0, time.Time{}
}

// folder remembers which of its files and subfolders are open or missing.
type folder struct {
	tree   *tree
	parent *folder
	path   string

	// version changes whenever the folder's entries may have.
	version uint64
	opened  bool
	checked uint64 // the last pass that checked it
	fd      int
	stamp   stamp
	settled bool // any later change will alter the stamp

	names   []string
	listed  bool
	files   map[string]*file
	folders map[string]*folder
	// wholeTexts has each plain file's last text that ended in a newline.
	wholeTexts map[string][]byte
}

type stamp struct {
	modified, changed unix.Timespec
	links             uint64
}

func (f *folder) sub(name string) *folder {
	child := f.folders[name]
	if child == nil {
		if f.folders == nil {
			f.folders = map[string]*folder{}
		}
		child = &folder{tree: f.tree, parent: f, path: filepath.Join(f.path, name), fd: closed}
		f.folders[name] = child
	}
	return child
}

// exists brings the folder up to date, once a pass, and says whether it is there.
func (f *folder) exists() bool {
	if f.checked == f.tree.pass && f.opened {
		return f.fd != closed
	}
	if f.parent != nil {
		f.parent.exists()
	}
	f.checked = f.tree.pass
	if f.opened && f.outdated() {
		f.close()
	}
	if !f.opened {
		f.open()
	}
	return f.fd != closed
}

func (f *folder) outdated() bool {
	if f.fd == closed {
		return f.parent == nil || !f.settled // otherwise the parent shows when it appears
	}
	return !f.tree.sysfs && (!f.settled || f.currentStamp() != f.stamp)
}

func (f *folder) currentStamp() stamp {
	var st unix.Stat_t
	if unix.Fstat(f.fd, &st) != nil {
		return stamp{}
	}
	return stamp{st.Mtim, st.Ctim, uint64(st.Nlink)} //nolint:unconvert // 32 bits on arm64
}

func (f *folder) open() {
	f.opened = true
	fd, err := unix.Open(f.path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		f.settled = errnoOf(err) == unix.ENOENT
		return
	}
	f.version++
	f.fd = fd
	f.stamp = f.currentStamp()
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME, &now) // cannot fail for this clock
	f.settled = time.Duration(now.Nano()-f.stamp.changed.Nano()).Abs() > timestampGrain
}

func (f *folder) close() {
	for _, file := range f.files {
		file.close()
	}
	for _, child := range f.folders {
		child.close()
	}
	if f.fd != closed {
		f.version++
		_ = unix.Close(f.fd) // nothing was written
	}
	f.fd, f.opened, f.listed, f.names = closed, false, false, nil
}

// list returns the names in the folder, sorted.
func (f *folder) list() []string {
	if f.exists() && !f.listed {
		var err error
		f.names, err = listNames(f.path)
		f.listed = err == nil
	}
	return f.names
}

func listNames(path string) ([]string, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}
