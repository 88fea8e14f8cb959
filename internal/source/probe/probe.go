// Package probe opens a vendor's library for a source, and reports what came of it.
package probe

import (
	"errors"

	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
)

// Wanted is a library to open, with the advice for each way in which it can be lacking.
type Wanted struct {
	Name, File              string
	IfMissing, IfIncomplete string
}

// Load opens a library and binds it. On failure the table is nil, nothing stays
// open, and the report has the cause followed by advice.
func Load[API any](search dl.Search, w Wanted) (*API, *dl.Library, source.Library) {
	opened, err := search.Load(w.File, 0)
	if failure, exists := errors.AsType[*dl.LoadError](err); exists {
		return nil, nil, source.Library{Name: w.Name, State: source.NotLoadable, Path: failure.Path, Detail: err.Error()}
	} else if err != nil {
		return nil, nil, source.Library{Name: w.Name, State: source.NotInstalled, Detail: err.Error() + "; " + w.IfMissing}
	}
	api, err := dl.Bind[API](opened)
	if err != nil {
		_ = opened.Close() // the missing symbols are the error to report
		return nil, nil, source.Library{Name: w.Name, State: source.NoEntryPoint, Path: opened.Path, Detail: err.Error() + "; " + w.IfIncomplete}
	}
	return api, opened, source.Library{Name: w.Name, State: source.Ready, Path: opened.Path}
}

// Report makes a source that is in the state of its one library.
func Report(l source.Library, findings ...source.Finding) source.Report {
	return source.Report{Name: l.Name, State: l.State, Detail: l.Detail, Libraries: []source.Library{l}, Findings: findings}
}

// Failed is Report for a library that was opened and would not start.
func Failed(l source.Library, err error) source.Report {
	l.State = source.InitFailed
	l.Detail = err.Error()
	return Report(l)
}
