package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/common/model"
)

// input is a setting's value as it was written.
type input struct {
	// items has one entry, unless the setting is a list.
	items []string
	// origin says where, for errors: a flag, a variable, or a file and line.
	origin string
	// dir is what a relative path is relative to; empty for the working directory.
	dir string
}

func (in input) absolute(path string) (string, error) {
	if strings.HasPrefix(path, "~") {
		return "", fmt.Errorf("%q starts with ~, which only a shell expands; write the whole path", path)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(in.dir, path)
	}
	return filepath.Abs(path)
}

// binding parses an input into a member of a Config.
type binding struct {
	// kind is the placeholder in --help.
	kind   string
	set    func(input) error
	member reflect.Value
}

const (
	kindList = "list"
	kindBool = "bool"
	// kindPairs is a list of NAME=VALUE, which the file may give as a mapping.
	kindPairs = "pairs"
)

func bind[T any](member *T, kind string, parse func(input) (T, error)) binding {
	return binding{kind, func(in input) (err error) {
		*member, err = parse(in)
		return err
	}, reflect.ValueOf(member)}
}

func scalar[T any](member *T, kind string, parse func(string) (T, error)) binding {
	return bind(member, kind, func(in input) (T, error) { return parse(strings.TrimSpace(in.items[0])) })
}

func list[T any](member *[]T, parse func(input) ([]T, error)) binding {
	return bind(member, kindList, parse)
}

// splitList splits texts at commas, and drops empty entries.
func splitList(texts ...string) []string {
	var items []string
	for item := range strings.SplitSeq(strings.Join(texts, ","), ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func path(member *string, kind string) binding {
	return bind(member, kind, func(in input) (string, error) {
		if in.items[0] == "" {
			return "", nil
		}
		return in.absolute(in.items[0])
	})
}

func boolean(member *bool) binding {
	return scalar(member, kindBool, func(s string) (bool, error) {
		switch strings.ToLower(s) {
		case "true", "yes", "on", "1":
			return true, nil
		case "false", "no", "off", "0":
			return false, nil
		}
		return false, fmt.Errorf("%q is neither true nor false", s)
	})
}

func choice[T comparable](member *T, choices ...T) binding {
	names := make([]string, len(choices))
	for i, c := range choices {
		names[i] = fmt.Sprint(c)
	}
	return scalar(member, "name", func(s string) (none T, _ error) {
		if i := slices.Index(names, strings.ToLower(s)); i >= 0 {
			return choices[i], nil
		}
		return none, fmt.Errorf("%q is not one of %s%s", s, strings.Join(names, ", "), suggest(strings.ToLower(s), names))
	})
}

func duration(member *time.Duration, lowest, highest time.Duration) binding {
	return scalar(member, "duration", func(s string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.Join(strings.Fields(s), ""))
		switch {
		case err != nil:
			return 0, fmt.Errorf("%q is not a duration with a unit, such as 500ms, 1.5s or 2m", s)
		case d < lowest || d > highest:
			return 0, fmt.Errorf("%q is out of range; use %v to %v", s, lowest, highest)
		}
		return d, nil
	})
}

// age is a duration that may be in days, weeks or years.
func age(member *time.Duration, lowest time.Duration) binding {
	return scalar(member, "duration", func(s string) (time.Duration, error) {
		d, err := model.ParseDuration(strings.Join(strings.Fields(s), ""))
		switch {
		case err != nil:
			return 0, fmt.Errorf("%q is not a whole number with a unit, such as 36h, 90d or 1y", s)
		case time.Duration(d) < lowest:
			return 0, fmt.Errorf("%q is too short; use %v or more", s, model.Duration(lowest))
		}
		return time.Duration(d), nil
	})
}

func size(member *int64, lowest uint64) binding {
	return scalar(member, "size", func(s string) (int64, error) {
		n, err := humanize.ParseBytes(s)
		switch {
		// The library drops commas, and so would read 1,5GiB as 15 GiB.
		case err != nil || n > math.MaxInt64 || strings.Contains(s, ","):
			return 0, fmt.Errorf("%q is not a size such as 64MiB or 1.5GiB", s)
		case n < lowest:
			return 0, fmt.Errorf("%q is only %s; use %s or more", s, humanize.IBytes(n), humanize.IBytes(lowest))
		}
		return int64(n), nil
	})
}

func address(member *string) binding {
	return scalar(member, "host:port", func(s string) (string, error) {
		_, port, err := net.SplitHostPort(s)
		if err != nil || strings.Contains(s, "/") {
			return "", fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:9400, [::1]:9400 or :9400 for all interfaces", s)
		}
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return "", fmt.Errorf("%q needs a port from 0 to 65535", s)
		}
		return s, nil
	})
}

const maxModules = 16

// A module's name becomes a metric label and a logger's name.
var moduleName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

func parseModules(in input) ([]Module, error) {
	var modules []Module
	for _, item := range splitList(in.items...) {
		m, err := parseModule(in, item)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(modules, func(o Module) bool { return o.Name == m.Name }) {
			return nil, fmt.Errorf("two modules are named %q; write NAME=PATH to tell them apart", m.Name)
		}
		modules = append(modules, m)
		if len(modules) > maxModules {
			return nil, fmt.Errorf("more than %d modules", maxModules)
		}
	}
	return modules, nil
}

func parseModule(in input, item string) (Module, error) {
	name, file, named := strings.Cut(item, "=")
	if !named || strings.Contains(name, "/") {
		file = item
		name, _, _ = strings.Cut(filepath.Base(file), ".")
		name = strings.TrimPrefix(strings.TrimPrefix(name, "lib"), "rdc_")
	}
	name, file = strings.TrimSpace(name), strings.TrimSpace(file)
	if file == "" {
		return Module{}, errors.New("module " + strconv.Quote(name) + " has no path; write NAME=PATH")
	}
	if !moduleName.MatchString(name) {
		return Module{}, fmt.Errorf("%q cannot name a module; write NAME=PATH, with a name of up to 63 letters, digits and _.-", name)
	}
	file, err := in.absolute(file)
	return Module{Name: name, Path: file}, err
}

func (b binding) isList() bool { return b.kind == kindList || b.kind == kindPairs }

func parsePaths(in input) (paths []string, err error) {
	for _, item := range splitList(in.items...) {
		if item, err = in.absolute(item); err != nil {
			return nil, err
		}
		paths = append(paths, item)
	}
	return paths, nil
}

func parsePairs(in input) (pairs map[string]string, _ error) {
	for _, item := range splitList(in.items...) {
		name, value, ok := strings.Cut(item, "=")
		name = strings.TrimSpace(name)
		if _, twice := pairs[name]; twice {
			return nil, fmt.Errorf("%.80q is given twice; keep one", name)
		} else if !ok {
			return nil, fmt.Errorf("%.80q is not NAME=VALUE; a value cannot contain a comma", item)
		}
		if pairs == nil {
			pairs = map[string]string{}
		}
		pairs[name] = strings.TrimSpace(value)
	}
	return pairs, nil
}
