package dl

import (
	"reflect"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

var modeTexts = map[string]Mode{
	"": 0, "local,lazy": 0, "RTLD_LOCAL|RTLD_LAZY": 0, "Global": Global, "now": Now, "no-load now": NoLoad | Now, "noload": NoLoad,
	"RTLD_GLOBAL | RTLD_NOW": Global | Now, "RTLD_NOLOADRTLD_NOW": NoLoad | Now, "RTLD_NOLOAD_RTLD_GLOBAL": Global, "lazy+now": Now,
}

func TestModesAreReadInROCmsSpellingsAndInPlainWords(t *testing.T) {
	for text, want := range modeTexts {
		if got, err := ParseMode(text); got != want || err != nil {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"globl", "unknown", "RTLD_DEEPBIND", "global,fast", "2", "no"} {
		if _, err := ParseMode(text); err == nil {
			t.Errorf("%q passed for a mode", text)
		}
	}
}

func FuzzAModeReadsBackFromItsOwnWords(f *testing.F) {
	for text := range modeTexts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		mode, _ := ParseMode(text)
		if again, err := ParseMode(mode.String()); again != mode || err != nil {
			t.Errorf("%q is %v, which reads back as %v, %v", text, mode, again, err)
		}
	})
}

func TestOriginNamesTheFileOfASymbol(t *testing.T) {
	if file := Origin(Process().Symbol("no_such_symbol|getpid")); !strings.Contains(file, "libc.so") || Origin(1) != "" {
		t.Errorf("getpid is in %q, and address 1 in %q", file, Origin(1))
	}
	testenv.CheckLayouts(t, "dlfcn.h", []testenv.Layout{{
		Go: reflect.TypeFor[addressInfo](), C: "Dl_info",
		Members: map[string]string{"File": "dli_fname", "Base": "dli_fbase", "Symbol": "dli_sname", "Start": "dli_saddr"},
	}}, "-D_GNU_SOURCE")
}
