package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// kernelSysfs is where the module in testdata/kernel keeps its tree.
const kernelSysfs = "/sys/kernel/fakegpu"

// kernelHost is a host root whose sys is real sysfs, and whose dev and proc are
// the guest's. It works only under onRealKernel, and only one can exist at a
// time. Its methods take paths relative to sys, with no links in them.
type kernelHost struct {
	t    *testing.T
	root string
}

// newKernelHost returns a host with an empty sys, which is emptied again when the test ends.
func newKernelHost(t *testing.T) *kernelHost {
	t.Helper()
	h := &kernelHost{t: t, root: t.TempDir()}
	for name, target := range map[string]string{"sys": kernelSysfs, "dev": "/dev", "proc": "/proc"} {
		h.must(os.Symlink(target, filepath.Join(h.root, name)))
	}
	t.Cleanup(func() { h.removeContents("") })
	return h
}

func (h *kernelHost) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *kernelHost) command(letter, path, argument string) {
	h.t.Helper()
	if err := os.WriteFile("/proc/fakegpu", []byte(letter+path+"\n"+argument), 0); err != nil {
		h.t.Fatalf("command %s on %q: %v", letter, path, err)
	}
}

func (h *kernelHost) mkdir(path string) { h.command("d", path, "") }

// write makes an attribute, or changes what an existing one shows.
func (h *kernelHost) write(path, contents string) { h.command("f", path, contents) }

func (h *kernelHost) link(path, targetDir string) { h.command("l", path, targetDir) }

// printk logs a line as the kernel, which a write to /dev/kmsg cannot do.
func (h *kernelHost) printk(line string) { h.command("k", "", line) }

// remove removes an attribute, a link, or a directory with its contents.
func (h *kernelHost) remove(path string) {
	h.t.Helper()
	info, err := os.Lstat(filepath.Join(kernelSysfs, path))
	h.must(err)
	if info.IsDir() {
		h.removeContents(path)
	}
	h.command("r", path, "")
}

func (h *kernelHost) removeContents(dir string) {
	h.t.Helper()
	entries, err := os.ReadDir(filepath.Join(kernelSysfs, dir))
	h.must(err)
	for _, entry := range entries {
		h.remove(filepath.Join(dir, entry.Name()))
	}
}

// resolve follows the links in a path.
func (h *kernelHost) resolve(path string) string {
	h.t.Helper()
	resolved, err := filepath.EvalSymlinks(filepath.Join(kernelSysfs, path))
	h.must(err)
	return strings.TrimPrefix(resolved, kernelSysfs+"/")
}

// load copies the sys directory of a host root of plain files into the kernel.
// It leaves out dangling links, which sysfs cannot hold.
func (h *kernelHost) load(root string) {
	h.t.Helper()
	sys := filepath.Join(root, "sys")
	links := map[string]string{}
	h.must(fs.WalkDir(os.DirFS(sys), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == ".":
			return err
		case entry.IsDir():
			h.mkdir(path)
		case entry.Type() == fs.ModeSymlink:
			if target, err := filepath.EvalSymlinks(filepath.Join(sys, path)); err == nil {
				links[path] = strings.TrimPrefix(target, sys+"/")
			}
		default:
			contents, err := os.ReadFile(filepath.Join(sys, path))
			h.must(err)
			h.write(path, string(contents))
		}
		return nil
	}))
	for path, target := range links {
		h.link(path, target)
	}
}
