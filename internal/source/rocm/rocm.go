// Package rocm reports where ROCm's libraries are and which versions they have.
// That includes its compilers. It runs in a worker, and starts no GPU runtime.
package rocm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
)

// Name is the name of the probe of the runtime libraries.
const Name = "rocm"

// Config chooses the libraries, and says how to find and open them.
type Config struct {
	// ROCmPath, if set, is the only place searched.
	ROCmPath string
	// Libraries are some of Names, or empty for all.
	Libraries []string
	// OpenMode is as dl.ParseMode reads it.
	OpenMode string
}

// Open resolves the chosen libraries. The source is ready if any is installed,
// and one that is installed but of no use is a finding.
func Open(c Config, _ []device.Device) source.Component {
	mode, err := c.check()
	if err != nil {
		return source.Report{Name: Name, State: source.InitFailed, Detail: err.Error()}
	}
	// With this set to 0, merely loading a library that holds GPU code starts HIP.
	_ = os.Unsetenv("HIP_ENABLE_DEFERRED_LOADING")

	search := dl.ROCm(c.ROCmPath)
	report := source.Report{Name: Name, State: source.NotInstalled, Detail: "no ROCm library is installed; looked in " + strings.Join(search, ", ")}
	for _, l := range libraries {
		if len(c.Libraries) > 0 && !slices.Contains(c.Libraries, l.name) {
			continue
		}
		found := l.resolve(search, mode)
		report.Libraries = append(report.Libraries, found)
		if found.State != source.NotInstalled {
			report.State = source.Ready
			report.Detail = ""
		}
		if found.State == source.NotLoadable || found.State == source.NoEntryPoint {
			report.Findings = append(report.Findings, source.Finding{
				Severity: source.Warning, Code: "library_unusable", Text: found.Detail,
				Fix: fmt.Sprintf("reinstall %s with its dependencies, or leave %s out of rocm-libraries", l.packageName, l.name),
			})
		}
	}
	return report
}

func (c Config) check() (dl.Mode, error) {
	for _, name := range c.Libraries {
		if !slices.Contains(Names(), name) {
			return 0, fmt.Errorf("%q is not one of %s", name, strings.Join(Names(), ", "))
		}
	}
	return dl.ParseMode(c.OpenMode)
}

// resolve prefers what the process has already to any file.
func (l library) resolve(search dl.Search, mode dl.Mode) source.Library {
	if address, err := l.lookUp(dl.Process()); err == nil {
		return l.describe(dl.Process(), dl.Origin(address), "process")
	}
	opened, err := search.Load(l.file, mode)
	if failure, exists := errors.AsType[*dl.LoadError](err); exists {
		if mode&dl.NoLoad != 0 {
			return source.Library{Name: l.name, State: source.Disabled, Path: failure.Path, Detail: "not in the process, and rocm-open-mode is no-load"}
		}
		return source.Library{Name: l.name, State: source.NotLoadable, Path: failure.Path, Detail: err.Error()}
	} else if err != nil {
		return source.Library{Name: l.name, State: source.NotInstalled, Detail: err.Error() + "; it comes with ROCm's package " + l.packageName}
	}
	if _, err := l.lookUp(opened); err != nil {
		_ = opened.Close() // the missing symbols are the error to report
		return source.Library{Name: l.name, State: source.NoEntryPoint, Path: opened.Path, Detail: err.Error()}
	}
	return l.describe(opened, opened.Path, "file")
}

func (l library) describe(in *dl.Library, path, origin string) source.Library {
	found := source.Library{Name: l.name, State: source.Ready, Path: path, Facts: []source.Fact{{Name: "origin", Value: origin}}}
	if l.version != nil {
		found.Version = l.version(in)
	} else {
		found.Version = dl.FileVersion(path)
	}
	return found
}
