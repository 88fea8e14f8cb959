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
	"strings"
)

// maxStreamBytes leaves room for the header and the padding of every entry.
const maxStreamBytes = maxTotalBytes + maxEntries*2048

// Unpack turns a bundle, or any .tar.gz of a host's sys directory, into a host root
// in a temporary directory. Nothing is written unless the whole archive is sound.
func Unpack(name string) (root string, remove func(), _ error) {
	f, err := os.Open(name)
	if err != nil {
		return "", nil, err
	}
	defer f.Close()
	entries, err := readCompressed(f)
	if err != nil {
		return "", nil, fmt.Errorf("%q cannot be replayed: %w", name, err)
	}
	if root, err = os.MkdirTemp("", "rdcd-replay-"); err == nil {
		remove = func() { _ = os.RemoveAll(root) } // every entry is ours, and writable
		if err = entries.extract(root); err != nil {
			remove()
		}
	}
	if err != nil {
		return "", nil, fmt.Errorf("%q cannot be unpacked: %w; TMPDIR names the directory to use", name, err)
	}
	return root, remove, nil
}

func damaged(err error) error {
	return fmt.Errorf("it is damaged or no .tar.gz (%w); copy it again, or make another with rdcd doctor --bundle", err)
}

func readCompressed(r io.Reader) (tree, error) {
	unzipped, err := gzip.NewReader(io.LimitReader(r, maxStreamBytes))
	if err != nil {
		return nil, damaged(err)
	}
	stream := &io.LimitedReader{R: unzipped, N: maxStreamBytes}
	entries, err := readTar(stream)
	if err == nil {
		// The checksum comes last.
		if _, err = io.Copy(io.Discard, stream); err != nil {
			err = damaged(err)
		}
	}
	if stream.N == 0 {
		err = errTooLarge
	}
	return entries, err
}

var (
	errTooLarge = fmt.Errorf("it unpacks to more than the limit of %d MiB", maxTotalBytes>>20)
	errTooMany  = fmt.Errorf("it has more than the limit of %d entries", maxEntries)
)

func readTar(r io.Reader) (tree, error) {
	entries := tree{}
	archive := tar.NewReader(r)
	for count, total := 1, int64(0); ; count++ {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return entries, entries.check()
		case err != nil:
			return nil, damaged(err)
		case header.Size > maxFileBytes:
			return nil, fmt.Errorf("%.80q is larger than the limit of %d MiB for a file", header.Name, maxFileBytes>>20)
		case total+header.Size > maxTotalBytes:
			return nil, errTooLarge
		}
		var content []byte
		if header.Typeflag == tar.TypeReg {
			content = make([]byte, header.Size)
		}
		if _, err := io.ReadFull(archive, content); err != nil {
			return nil, damaged(err)
		}
		total += int64(len(content))
		if err := entries.add(header, string(content)); err != nil {
			return nil, fmt.Errorf("%.80q %w", header.Name, err)
		}
		if max(count, len(entries)) > maxEntries {
			return nil, errTooMany
		}
	}
}

func (t tree) add(header *tar.Header, content string) error {
	name := path.Clean(header.Name)
	e := entry{file, content}
	switch header.Typeflag {
	case tar.TypeXGlobalHeader:
		return nil
	case tar.TypeReg:
	case tar.TypeDir:
		e = entry{kind: directory}
	case tar.TypeSymlink:
		e = entry{link, path.Clean(header.Linkname)}
	default:
		return errors.New("is no file, directory or symbolic link")
	}
	switch earlier, exists := t[name]; {
	case len(name) > maxNameBytes || len(header.Linkname) > maxNameBytes:
		return fmt.Errorf("has a path longer than the limit of %d bytes", maxNameBytes)
	case name == "." && e.kind == directory:
		return nil
	case name == "." || !filepath.IsLocal(name):
		return errors.New("lies outside the archive")
	case e.kind == link && !staysInside(name, e.data):
		return errors.New("is a link that leaves the archive")
	case exists && earlier != e:
		return errors.New("occurs twice")
	}
	t[name] = e
	return t.addParents(name)
}

func (t tree) addParents(name string) error {
	for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
		if e, exists := t[parent]; exists && e.kind != directory {
			return errors.New("lies below a link or a file")
		} else if exists {
			break
		}
		t[parent] = entry{kind: directory}
	}
	return nil
}

// staysInside reports whether a link points inside the root. Its parents must all be
// real directories. A cleaned target has ".." only at its start, where it climbs those
// parents, so a chain of links that each pass this check cannot leave the root either.
func staysInside(name, cleanTarget string) bool {
	return !path.IsAbs(cleanTarget) && filepath.IsLocal(path.Join(path.Dir(name), cleanTarget))
}

func (t tree) check() error {
	if about, ok := t[manifestName]; ok {
		// Nothing else of a later format's manifest is sure to decode.
		var m struct{ Format int }
		if json.NewDecoder(strings.NewReader(about.data)).Decode(&m) != nil || m.Format < 1 {
			return damaged(errors.New(manifestName + " gives no format"))
		}
		if m.Format > Format {
			return fmt.Errorf("it has format %d, and this rdcd reads up to %d; use a newer rdcd", m.Format, Format)
		}
	}
	if sys, ok := t["sys"]; !ok || sys.kind != directory {
		return errors.New("it has no sys directory at its top; make a bundle with rdcd doctor --bundle")
	}
	return nil
}

func (t tree) extract(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range slices.Sorted(maps.Keys(t)) { // each directory ahead of its contents
		switch e := t[name]; e.kind {
		case directory:
			err = root.Mkdir(name, 0o755)
		case link:
			err = root.Symlink(e.data, name)
		case file:
			err = root.WriteFile(name, []byte(e.data), 0o644)
		}
		if err != nil {
			return fmt.Errorf("%.80q: %s", name, cause(err))
		}
	}
	return nil
}
