// Package hsail reports on AMD's compiler libraries: the old HSAIL compiler and
// its successor, comgr. Both run in workers, and neither opens a GPU.
package hsail

import (
	"errors"
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
)

// The names of the two sources.
const (
	Name      = "hsail"
	ComgrName = "comgr"
)

// maxNames bounds a list whose length a library chooses.
const maxNames = 4096

// Config says where to find a compiler library.
type Config struct {
	// ROCmPath, if set, is the only place searched.
	ROCmPath string
}

// load opens a library and binds it. On failure the table is nil, nothing stays
// open, and the report has the cause followed by advice.
func load[API any](c Config, name, file, advice string) (*API, source.Library) {
	opened, err := dl.ROCm(c.ROCmPath).Load(file, 0)
	if failure, exists := errors.AsType[*dl.LoadError](err); exists {
		return nil, source.Library{Name: name, State: source.NotLoadable, Path: failure.Path, Detail: err.Error()}
	} else if err != nil {
		return nil, source.Library{Name: name, State: source.NotInstalled, Detail: err.Error() + "; " + advice}
	}
	api, err := dl.Bind[API](opened)
	if err != nil {
		_ = opened.Close() // the missing symbols are the news
		return nil, source.Library{Name: name, State: source.NoEntryPoint, Path: opened.Path, Detail: err.Error() + "; " + advice}
	}
	return api, source.Library{Name: name, State: source.Ready, Path: opened.Path}
}

// reportOn makes a source that is in the state of its one library.
func reportOn(l source.Library, findings ...source.Finding) source.Report {
	return source.Report{Name: l.Name, State: l.State, Detail: l.Detail, Libraries: []source.Library{l}, Findings: findings}
}

func failed(l source.Library, err error) source.Report {
	l.State, l.Detail = source.InitFailed, err.Error()
	return reportOn(l)
}

func listFact(name string, items []string) source.Fact {
	return source.Fact{Name: name, Value: strings.Join(items, ",")}
}

func appendNew(list []string, item string) []string {
	if item == "" || slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
