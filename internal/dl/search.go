package dl

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// Search is a list of directories in which to look for libraries, best first.
type Search []string

// NotFoundError reports a library that is in none of the directories searched.
type NotFoundError struct {
	Name   string
	Looked Search
}

func (e *NotFoundError) Error() string {
	return fmt.Sprintf("%s is not installed; looked in %s", e.Name, strings.Join(e.Looked, ", "))
}

// System searches where the dynamic loader would: LD_LIBRARY_PATH, the directories
// of /etc/ld.so.conf, and the standard ones.
func System() Search { return dirs(libraryPath(), loaderDirs("/")) }

// ROCm searches for ROCm's libraries. A root that is given is the only place.
// Otherwise the order is ROCM_PATH, LD_LIBRARY_PATH, /opt/rocm, the other
// /opt/rocm* from the newest down, and the system's directories.
func ROCm(root string) Search {
	if root != "" {
		return dirs(rootDirs(root))
	}
	return rocmUnder("/")
}

func rocmUnder(top string) Search {
	var chosen []string
	if root := os.Getenv("ROCM_PATH"); root != "" {
		chosen = rootDirs(root)
	}
	roots := startingWith(filepath.Join(top, "opt"), "rocm")
	slices.SortStableFunc(roots, func(a, b string) int { return slices.Compare(numbers(b), numbers(a)) })
	installed := rootDirs(filepath.Join(top, "opt", "rocm"))
	for _, root := range roots {
		installed = append(installed, rootDirs(root)...)
	}
	return dirs(chosen, libraryPath(), installed, loaderDirs(top))
}

func rootDirs(root string) []string {
	found := []string{filepath.Join(root, "lib")}
	if lib64 := filepath.Join(root, "lib64"); exists(lib64) {
		found = append(found, lib64)
	}
	return found
}

// libraryPath leaves out empty entries, which to the loader mean the working directory.
func libraryPath() []string {
	return strings.FieldsFunc(os.Getenv("LD_LIBRARY_PATH"), func(r rune) bool { return r == ':' || r == ';' })
}

func loaderDirs(top string) []string {
	triplet := map[string]string{"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}[runtime.GOARCH]
	all := append(configuredDirs(top, "/etc/ld.so.conf", 4), "/usr/lib/"+triplet, "/usr/lib64", "/usr/lib", "/lib64", "/lib")
	for i := range all {
		all[i] = filepath.Join(top, all[i])
	}
	return slices.DeleteFunc(all, func(dir string) bool { return !exists(dir) })
}

// configuredDirs lists the directories of one of the loader's files, and of those that it includes.
func configuredDirs(top, file string, depth int) (found []string) {
	text, _ := os.ReadFile(filepath.Join(top, file))
	for line := range strings.Lines(string(text)) {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if filepath.IsAbs(line) {
			found = append(found, line)
		} else if pattern, ok := strings.CutPrefix(line, "include"); ok && depth > 0 {
			pattern = strings.TrimSpace(pattern)
			if !filepath.IsAbs(pattern) {
				pattern = filepath.Join(filepath.Dir(file), pattern)
			}
			included, _ := fs.Glob(os.DirFS(top), filepath.Clean(pattern)[1:])
			for _, name := range included {
				found = append(found, configuredDirs(top, "/"+name, depth-1)...)
			}
		}
	}
	return found
}

// dirs joins lists into a search of clean, absolute and distinct paths.
func dirs(lists ...[]string) (s Search) {
	for _, dir := range slices.Concat(lists...) {
		if dir, err := filepath.Abs(dir); err == nil && !slices.Contains(s, dir) {
			s = append(s, dir)
		}
	}
	return s
}

// AndSubdir looks in the named subdirectory of each directory, then in the directory itself.
func (s Search) AndSubdir(name string) Search {
	var wider []string
	for _, dir := range s {
		wider = append(wider, filepath.Join(dir, name), dir)
	}
	return dirs(wider)
}

// Find returns every file of a library, best first. In each directory the name as
// given comes before its versions (NAME.7, NAME.7.1, NAME.6), since runtime
// packages ship only those. With no file, the error is a *NotFoundError, or a
// *LoadError if a directory could not be looked into.
func (s Search) Find(name string) ([]string, error) {
	var found []string
	var denied error
	for _, dir := range s {
		path := filepath.Join(dir, name)
		for _, file := range append([]string{path}, versionsOf(path)...) {
			info, err := os.Stat(file)
			if err == nil && info.Mode().IsRegular() {
				found = append(found, file)
			} else if errors.Is(err, fs.ErrPermission) && denied == nil {
				denied = &LoadError{Path: file, Message: "permission denied"}
			}
		}
	}
	if found == nil {
		return nil, cmp.Or(denied, error(&NotFoundError{Name: name, Looked: s}))
	}
	return found, nil
}

var version = regexp.MustCompile(`^(\.\d+)+$`)

func versionsOf(path string) []string {
	files := slices.DeleteFunc(startingWith(filepath.Dir(path), filepath.Base(path)+"."), func(file string) bool {
		return !version.MatchString(strings.TrimPrefix(file, path))
	})
	slices.SortFunc(files, func(a, b string) int {
		x, y := numbers(a), numbers(b)
		shared := min(len(x), len(y))
		return cmp.Or(slices.Compare(y[:shared], x[:shared]), len(x)-len(y))
	})
	return files
}

// Load opens the best file of a library that can be opened. If none can, the
// error is that of the best.
func (s Search) Load(name string, mode Mode) (*Library, error) {
	files, failure := s.Find(name)
	for _, file := range files {
		library, err := Open(file, mode)
		if err == nil {
			return library, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, failure
}

func startingWith(dir, prefix string) (paths []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// numbers returns the numbers in a file's name, so that 6.10 sorts after 6.9.
func numbers(path string) (all []int) {
	for _, digits := range strings.FieldsFunc(filepath.Base(path), func(r rune) bool { return r < '0' || r > '9' }) {
		n, _ := strconv.Atoi(digits)
		all = append(all, n)
	}
	return all
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
