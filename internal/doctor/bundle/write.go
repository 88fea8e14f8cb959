package bundle

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// Report is what goes into a bundle beside the capture.
type Report struct {
	// Version is that of rdcd.
	Version    string
	JSON, Text string
	Private    Private
}

// CheckDestination says early why Save would not be able to write name.
func CheckDestination(name string) error {
	temp, err := createTemp(name)
	if err != nil {
		return err
	}
	return errors.Join(temp.Close(), os.Remove(temp.Name()))
}

// createTemp creates the file that takes name's place once it is complete.
func createTemp(name string) (*os.File, error) {
	if info, err := os.Lstat(name); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot write %q: it exists and is no regular file; name one, such as node.tar.gz", name)
	}
	temp, err := os.CreateTemp(filepath.Dir(name), ".rdcd-bundle-*")
	if err != nil {
		return nil, fmt.Errorf("cannot write %q: %s", name, cause(err))
	}
	return temp, nil
}

// Save writes the bundle, with private data removed. If it fails, a file that
// already has the name is left as it was.
func (c *Capture) Save(name string, report Report) error {
	now := time.Now().UTC().Truncate(time.Second)
	entries, err := c.scrubbed(report, now)
	if err != nil {
		return err
	}
	temp, err := createTemp(name)
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	// Mode 0644 lets a user who ran doctor under sudo read the bundle.
	err = errors.Join(entries.write(temp, now), temp.Chmod(0o644), temp.Sync(), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), name)
	}
	if err != nil {
		return fmt.Errorf("cannot write %q: %s", name, cause(err))
	}
	return nil
}

// scrubbed returns the entries as they may be shown to others.
func (c *Capture) scrubbed(report Report, now time.Time) (tree, error) {
	s := newScrubber()
	entries := maps.Clone(c.entries)
	names := slices.Sorted(maps.Keys(entries))
	for _, name := range names {
		if e := entries[name]; e.kind == file {
			entries[name] = entry{file, s.file(name, e.data)}
		}
	}
	s.learn(report.Private)
	for _, name := range names {
		// Whoever builds a kernel or a driver can put any name in its version.
		if base := path.Base(name); base == "osrelease" || base == "version" {
			entries[name] = entry{entries[name].kind, s.text(entries[name].data)}
		}
	}
	about, err := json.MarshalIndent(manifest{Format: Format, Version: report.Version, Created: now, Unread: c.unread}, "", "  ")
	entries[manifestName] = entry{file, string(about) + "\n"}
	entries[jsonReportName] = entry{file, s.json(report.JSON)}
	entries[textReportName] = entry{file, s.text(report.Text)}
	return entries, err
}

func (t tree) write(w io.Writer, now time.Time) error {
	zipped := gzip.NewWriter(w)
	archive := tar.NewWriter(zipped)
	for _, name := range slices.Sorted(maps.Keys(t)) {
		header := &tar.Header{Name: name, Mode: 0o755, ModTime: now}
		content := ""
		switch e := t[name]; e.kind {
		case directory:
			header.Typeflag = tar.TypeDir
			header.Name = name + "/"
		case link:
			header.Typeflag, header.Linkname = tar.TypeSymlink, e.data
		case file:
			header.Typeflag = tar.TypeReg
			header.Mode = 0o644
			header.Size = int64(len(e.data))
			content = e.data
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}
