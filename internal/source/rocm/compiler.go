package rocm

import (
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/probe"
)

// The probes of AMD's compilers: the old HSAIL compiler and its successor, comgr.
const (
	HSAILName = "hsail"
	ComgrName = "comgr"
)

// maxNames bounds a list whose length a library chooses.
const maxNames = 4096

func loadCompiler[API any](c Config, name, file, advice string) (*API, source.Library) {
	api, _, library := probe.Load[API](dl.ROCm(c.ROCmPath), probe.Wanted{Name: name, File: file, IfMissing: advice, IfIncomplete: advice})
	return api, library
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
