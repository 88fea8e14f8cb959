package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

const (
	maxFileSize = mebibyte
	// maxFileErrors ends the reading of a file that is something else altogether.
	maxFileErrors = 100
)

// readFile returns the inputs that a YAML file gives, by setting, and all its errors.
func readFile(name string, known []setting) (map[string][]input, []error) {
	if name == "" {
		return nil, nil
	}
	text, err := readText(name)
	if err != nil {
		return nil, []error{err}
	}
	return parseFile(name, text, known)
}

func readText(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("config file: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("config file: %w", err)
	}
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s: larger than 1 MiB, the limit for a config file", name)
	}
	return text, nil
}

func parseFile(name string, text []byte, known []setting) (inputs map[string][]input, problems []error) {
	root, err := onlyDocument(name, text)
	switch {
	case err != nil:
		return nil, []error{err}
	case root == nil:
		return nil, nil
	case root.Kind != yaml.MappingNode:
		return nil, []error{fmt.Errorf("%s:%d: expected lines of the form \"key: value\", with a space after the colon", name, root.Line)}
	}
	inputs = map[string][]input{}
	lines := map[string]int{}
	for pair := range slices.Chunk(root.Content, 2) {
		key := pair[0]
		place := fmt.Sprintf("%s:%d", name, key.Line)
		if len(problems) == maxFileErrors {
			return inputs, append(problems, fmt.Errorf("%s: the rest was not read, after %d errors", place, maxFileErrors))
		}
		s, err := findSetting(key.Value, known)
		if err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", place, err))
			continue
		}
		if first, twice := lines[s.name]; twice {
			problems = append(problems, fmt.Errorf("%s: %s is already set on line %d; keep one", place, s.name, first))
			continue
		}
		lines[s.name] = key.Line
		in := input{origin: place + ": " + s.name, dir: filepath.Dir(name)}
		if in.items, err = valueItems(pair[1], s.value); err != nil {
			problems = append(problems, fmt.Errorf("%s: %w", in.origin, err))
		} else if in.items != nil {
			inputs[s.name] = append(sequenceInputs(name, s, pair[1]), in)
		}
	}
	return inputs, problems
}

// sequenceInputs returns one input for each entry of a sequence. They are parsed
// before the whole list, so that an error names the line of the bad entry.
func sequenceInputs(name string, s setting, value *yaml.Node) []input {
	var inputs []input
	for _, item := range value.Content {
		if value.Kind == yaml.SequenceNode && item.Kind == yaml.ScalarNode && !isNull(item) {
			origin := fmt.Sprintf("%s:%d: %s", name, item.Line, s.name)
			inputs = append(inputs, input{items: []string{item.Value}, origin: origin, dir: filepath.Dir(name)})
		}
	}
	return inputs
}

// onlyDocument returns the top node of the file, or nil if the file is blank.
func onlyDocument(name string, text []byte) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(name, text, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("%s:%d: a second YAML document would be ignored; remove the ---", name, document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// pasteMistakes come along when YAML is copied from a web page, and break it.
var pasteMistakes = []struct{ mark, fix string }{
	{"```", "remove the ``` of the Markdown fence"},
	{"\u00a0", "replace the non-breaking space with a plain one"},
}

func syntaxError(name string, text []byte, err error) error {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(cause, "UTF-") || strings.Contains(cause, "control characters") {
		return fmt.Errorf("%s: %s; save the file as UTF-8", name, cause)
	}
	for _, pasted := range pasteMistakes {
		if before, _, found := bytes.Cut(text, []byte(pasted.mark)); found {
			return fmt.Errorf("%s:%d: %s (not valid YAML: %s)", name, 1+bytes.Count(before, []byte("\n")), pasted.fix, cause)
		}
	}
	if rest, ok := strings.CutPrefix(cause, "line "); ok {
		return fmt.Errorf("%s:%s (not valid YAML: check quotes, and indent with spaces)", name, rest)
	}
	return fmt.Errorf("%s: %s (not valid YAML)", name, cause)
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// valueItems is nodeItems for a setting that may also take a mapping.
func valueItems(n *yaml.Node, b binding) ([]string, error) {
	if n.Kind != yaml.MappingNode || b.kind != kindPairs {
		return nodeItems(n, b.isList())
	}
	items := []string{}
	for pair := range slices.Chunk(n.Content, 2) {
		value, err := nodeItems(pair[1], false)
		if err != nil {
			return nil, err
		}
		items = append(items, pair[0].Value+"="+strings.Join(value, ""))
	}
	return items, nil
}

// nodeItems returns the texts of a value, or nil for a key without one.
func nodeItems(n *yaml.Node, isList bool) ([]string, error) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	switch {
	case isNull(n):
		return nil, nil
	case n.Kind == yaml.ScalarNode:
		return []string{n.Value}, nil
	case n.Kind != yaml.SequenceNode || !isList:
		return nil, errors.New("expected a plain value; quote one that has brackets, braces or a colon and a space")
	}
	items := []string{}
	for _, child := range n.Content {
		item, err := nodeItems(child, false)
		if err != nil {
			return nil, err
		}
		items = append(items, item...)
	}
	return items, nil
}

func findSetting(key string, known []setting) (setting, error) {
	names := make([]string, len(known))
	for i, s := range known {
		names[i] = s.name
		if s.name == canonical(key) {
			return s, nil
		}
	}
	hint := suggest(strings.TrimPrefix(canonical(key), "rdcd-"), names)
	if hint == "" {
		hint = "; rdcd --help lists them all"
	}
	return setting{}, fmt.Errorf("unknown setting %.80q%s", key, hint)
}

// suggest returns "; did you mean X?" for the closest name, or "" if none is close.
func suggest(word string, names []string) string {
	if len(word) > 64 {
		return ""
	}
	best := ""
	lowest := max(2, utf8.RuneCountInString(word)/3) + 1
	for _, name := range names {
		distance := levenshtein.ComputeDistance(word, name)
		if len(word) >= 3 && (strings.HasPrefix(name, word) || strings.HasPrefix(word, name)) {
			distance = min(distance, 2)
		}
		if distance < lowest {
			best, lowest = name, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}
