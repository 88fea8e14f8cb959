package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

const fileFlag = "config"

// Register adds a flag for every setting, and --config.
func Register(flags *pflag.FlagSet) {
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	flags.Var(&rawFlag{kind: "file"}, fileFlag, "YAML file of settings, with these flags' names as keys")
	for _, s := range settings(new(Config)) {
		flag := flags.VarPF(&rawFlag{kind: s.value.kind, defaultValue: s.defaultValue}, s.name, shorthands[s.name], s.help)
		if s.value.kind == kindBool {
			flag.NoOptDefVal = "true"
		}
	}
	registerRDCFlags(flags)
}

// rawFlag keeps a flag's text, so that one parser serves all origins.
type rawFlag struct {
	kind, defaultValue string
	items              []string
}

func (f *rawFlag) Type() string { return f.kind }

func (f *rawFlag) String() string {
	if f.items == nil {
		return f.defaultValue
	}
	return strings.Join(f.items, ",")
}

func (f *rawFlag) Set(text string) error {
	if f.kind != kindList && f.kind != kindPairs {
		f.items = nil
	}
	f.items = append(f.items, text)
	return nil
}

// Load reads and checks the settings. The flags are those given to Register,
// once parsed; environ is as os.Environ gives it. Each call reads the file anew.
func Load(flags *pflag.FlagSet, environ []string) (Config, error) {
	c, _, problems := load(flags, environ)
	if len(problems) > 0 {
		return Config{}, problems[0]
	}
	return c, nil
}

// load goes on after an error, with that setting at its default.
func load(flags *pflag.FlagSet, environ []string) (c Config, given origins, problems []error) {
	all := settings(&c)
	file := setting{name: fileFlag, value: path(&c.File, "file")}
	if _, problems = file.apply(overrides(fileFlag, flags, environ)); len(problems) > 0 {
		return c, nil, problems
	}
	inFile, problems := readFile(c.File, all)
	given = origins{}
	for _, s := range all {
		origin, refused := s.apply(slices.Concat(inFile[s.name], overrides(s.name, flags, environ)))
		given[s.name] = origin
		problems = append(problems, refused...)
	}
	if err := complete(&c, given, flags, environ); err != nil {
		return c, given, append(problems, err)
	}
	return c, given, slices.Concat(problems, checkCombinations(c, given), checkPaths(c, given))
}

// apply sets the default and then each input, so that the last one holds and a
// bad one is reported even if it is overridden. It returns the last origin.
func (s setting) apply(inputs []input) (origin string, problems []error) {
	byDefault := input{items: []string{s.defaultValue}}
	if err := s.value.set(byDefault); err != nil {
		return "", []error{fmt.Errorf("default of %s: %w", s.name, err)}
	}
	// A bad entry of a list fails on its own line, and then again in the whole list.
	reported := map[string]bool{}
	for _, in := range inputs {
		origin = in.origin
		if len(problems) == maxFileErrors {
			break
		}
		if err := s.value.set(in); err != nil && !reported[err.Error()] {
			reported[err.Error()] = true
			problems = append(problems, fmt.Errorf("%s: %w", in.origin, err))
		}
	}
	if len(problems) > 0 {
		_ = s.value.set(byDefault) // it was taken above
		return "", problems
	}
	return origin, nil
}

// overrides returns a setting's variable and its flag, as far as they are given.
// Variables are looked up, never listed: Kubernetes fills the RDCD_ prefix with
// its own, such as RDCD_PORT, for any service that is named rdcd.
func overrides(name string, flags *pflag.FlagSet, environ []string) []input {
	var inputs []input
	key := variable(name)
	for _, entry := range environ {
		if text, ok := strings.CutPrefix(entry, key+"="); ok && text != "" {
			inputs = []input{{items: []string{text}, origin: key}}
		}
	}
	if flag := flags.Lookup(name); flag != nil {
		if raw, ok := flag.Value.(*rawFlag); ok && raw.items != nil {
			inputs = append(inputs, input{items: raw.items, origin: "--" + name})
		}
	}
	return inputs
}

// IsSetting reports whether a flag is also a key of the config file. The alias
// flags from AMD's rdcd, such as --port, are not.
func IsSetting(flag string) bool {
	return slices.ContainsFunc(settings(new(Config)), func(s setting) bool { return s.name == flag })
}
