package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// CheckFile returns every error in a file of settings, in the order of their lines.
// The errors of checkParts begin with a setting's name and a colon.
func CheckFile(name string, checkParts func(Config) []error) []error {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	Register(flags)
	_ = flags.Set(fileFlag, name) // it only keeps the text
	c, given, problems := load(flags, nil)
	problems = append(problems, partErrors(c, given, checkParts)...)
	slices.SortStableFunc(problems, func(a, b error) int { return cmp.Compare(lineOf(a, name), lineOf(b, name)) })
	return problems
}

// partErrors asks again with each refused setting at its default, since a part stops at its first error.
func partErrors(c Config, given origins, checkParts func(Config) []error) (problems []error) {
	refused := map[string]bool{}
	for {
		known := len(problems)
		for _, err := range checkParts(c) {
			name, cause, _ := strings.Cut(err.Error(), ": ")
			if !refused[name] {
				refused[name] = true
				problems = append(problems, given.errorf(name, "%s", cause))
			}
		}
		if len(problems) == known {
			return problems
		}
		for _, s := range settings(&c) {
			if refused[s.name] {
				s.apply(nil)
			}
		}
	}
}

// lineOf returns the line that an error begins with, or 0.
func lineOf(err error, file string) int {
	number, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), file+":"), ":")
	line, _ := strconv.Atoi(number)
	return line
}
