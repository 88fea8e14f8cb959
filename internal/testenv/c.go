package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

// Header makes sure that the C compiler, with these flags, finds a header.
// CPATH names the directories of those that no Debian package has.
func Header(t testing.TB, name string, flags ...string) {
	t.Helper()
	cc := exec.CommandContext(t.Context(), Program(t, "cc"), append(flags, "-E", "-o", os.DevNull, "-")...)
	cc.Stdin = strings.NewReader("#include <" + name + ">\n")
	if cc.Run() != nil {
		Missing(t, "the C header "+name)
	}
}

// Layout pairs a Go struct with the C type that it mirrors.
type Layout struct {
	Go reflect.Type
	C  string
	// Members maps the Go struct's fields to the C type's members.
	Members map[string]string
	// Roomy is set if the Go struct may be the longer, to give a library spare room.
	Roomy bool
}

// CheckLayouts has the C compiler compare each struct's size, and each member's
// offset and size, with those in a header.
func CheckLayouts(t testing.TB, header string, layouts []Layout, flags ...string) {
	t.Helper()
	Header(t, header, flags...)
	var program strings.Builder
	fmt.Fprintf(&program, "#include <stddef.h>\n#include <%s>\n", header)
	assert := func(roomy bool, expression string, want uintptr) {
		relation := map[bool]string{false: "==", true: "<="}[roomy]
		fmt.Fprintf(&program, "_Static_assert(%s %s %d, \"Go has %[3]d for %[1]s\");\n", expression, relation, want)
	}
	for _, l := range layouts {
		assert(l.Roomy, "sizeof("+l.C+")", l.Go.Size())
		for f := range l.Go.Fields() {
			member, ok := l.Members[f.Name]
			if f.Name == "_" {
				continue
			} else if !ok {
				t.Fatalf("%v.%s has no C member to be compared with", l.Go, f.Name)
			}
			assert(false, fmt.Sprintf("offsetof(%s, %s)", l.C, member), f.Offset)
			assert(l.Roomy && f.Type.Kind() == reflect.Array, fmt.Sprintf("sizeof(((%s *)0)->%s)", l.C, member), f.Type.Size())
		}
	}
	file := filepath.Join(t.TempDir(), "layouts.c")
	if err := os.WriteFile(file, []byte(program.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	Run(t, "cc", append(flags, "-fsyntax-only", file)...)
}
