package dl

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/ebitengine/purego"
)

// Mode says how a library is opened. The zero Mode is local and lazy.
type Mode int

// The bits of a Mode.
const (
	Now    Mode = purego.RTLD_NOW    // resolve its undefined symbols at once, or fail
	Global Mode = purego.RTLD_GLOBAL // offer its symbols to libraries opened later
	NoLoad Mode = 0x4                // succeed only if it is already in the process
)

var modeWords = map[string]Mode{"local": 0, "global": Global, "noload": NoLoad, "lazy": 0, "now": Now}

var modeSpellings = strings.NewReplacer("rtld_", " ", "no-load", "noload", "no_load", "noload")

// ParseMode reads words such as "global,now" or "RTLD_GLOBAL | RTLD_NOW". As in
// ROCm's own resolver, global wins over no-load, that over local, and now over lazy.
func ParseMode(text string) (Mode, error) {
	var mode Mode
	between := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",|+:;_-", r) }
	for _, word := range strings.FieldsFunc(modeSpellings.Replace(strings.ToLower(text)), between) {
		bits, known := modeWords[word]
		if !known {
			return 0, fmt.Errorf("%q is not an open mode; use local, global or no-load, and lazy or now, such as global,now", text)
		}
		mode |= bits
	}
	if mode&Global != 0 {
		mode &^= NoLoad
	}
	return mode, nil
}

// String gives the mode in the plain words that ParseMode reads.
func (m Mode) String() string {
	scope, binding := "local", "lazy"
	if m&Global != 0 {
		scope = "global"
	} else if m&NoLoad != 0 {
		scope = "no-load"
	}
	if m&Now != 0 {
		binding = "now"
	}
	return scope + "," + binding
}
