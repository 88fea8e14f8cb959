package dl

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

func compile(t *testing.T, path, code string, flags ...string) string {
	t.Helper()
	testenv.CompileLibrary(t, path, append([]string{write(t, filepath.Join(t.TempDir(), "lib.c"), code)}, flags...)...)
	return path
}

func TestROCmIsSearchedInOrderWithVersionedNames(t *testing.T) {
	top := t.TempDir()
	t.Setenv("ROCM_PATH", top+"/chosen")
	t.Setenv("LD_LIBRARY_PATH", ":"+top+"/ld:")
	write(t, top+"/etc/ld.so.conf", "# folders\ninclude ld.so.conf.d/*.conf\ninclude /etc/ld.so.conf\n")
	write(t, top+"/etc/ld.so.conf.d/a.conf", "/vendor # why\r\n")
	want := []string{
		"chosen/lib/libx.so", "ld/libx.so", "opt/rocm/lib/libx.so",
		"opt/rocm/lib/libx.so.10", "opt/rocm/lib/libx.so.10.1", "opt/rocm/lib/libx.so.9",
		"opt/rocm-6.10.0/lib64/libx.so.1", "opt/rocm-6.2.1/lib/rdc/libx.so.1", "opt/rocm-6.2.1/lib/libx.so.1",
		"vendor/libx.so.1", "usr/lib/libx.so.1",
	}
	for i := range want {
		want[i] = write(t, filepath.Join(top, want[i]), "")
	}
	write(t, top+"/opt/rocm/lib/libx.so.1.debug", "")
	write(t, top+"/opt/rocm/lib/libx.so.2/directory", "")
	if got, err := rocmUnder(top).AndSubdir("rdc").Find("libx.so"); err != nil || !slices.Equal(got, want) {
		t.Errorf("found %q, %v\nwant %q", got, err, want)
	}
}

func TestAGivenRootIsTheOnlyPlaceAndTheErrorNamesIt(t *testing.T) {
	root, elsewhere := t.TempDir(), t.TempDir()
	t.Setenv("LD_LIBRARY_PATH", elsewhere)
	write(t, elsewhere+"/libx.so", "")
	_, err := ROCm(root+"/./").Load("libx.so", 0)
	if _, ok := errors.AsType[*NotFoundError](err); !ok || err.Error() != "libx.so is not installed; looked in "+root+"/lib" {
		t.Errorf("got %v", err)
	}
	if files, _ := System().Find("libx.so"); len(files) != 1 {
		t.Errorf("the system's search found %q", files)
	}
}

func TestAMissingDependencyIsNamed(t *testing.T) {
	dir := t.TempDir()
	needed := compile(t, dir+"/libneeded.so.3", "int needed;", "-Wl,-soname,libneeded.so.3")
	compile(t, dir+"/libx.so", "int x;", "-Wl,--no-as-needed", needed)
	_, err := Search{dir}.Load("libx.so", 0)
	if failure, ok := errors.AsType[*LoadError](err); !ok || failure.Dependency != "libneeded.so.3" || !strings.Contains(err.Error(), "libx.so needs libneeded.so.3") {
		t.Errorf("got %v", err)
	}
}

func TestABrokenFileGivesWayToTheNext(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/libx.so", "INPUT(libx.so.1)")
	want := compile(t, dir+"/libx.so.1", "int x;")
	if l, err := (Search{dir}).Load("libx.so", 0); err != nil || l.Path != want {
		t.Errorf("got %v, %v", l, err)
	}
}

func TestBindingIsAllOrNothingWithOptionsAndAlternatives(t *testing.T) {
	l, err := Open(compile(t, t.TempDir()+"/libx.so", "int add(int a, int b) { return a + b; } int v1(void) { return 1; } int v2(void) { return 2; }"), 0)
	if err != nil {
		t.Fatal(err)
	}
	api, err := Bind[struct {
		Add    func(a, b int32) int32 `sym:"add"`
		Newest func() int32           `sym:"v3|v2|v1"`
		Spare  func()                 `sym:"spare,optional"`
		Other  int
	}](l)
	if err != nil || api.Add(2, -5) != -3 || api.Newest() != 2 || api.Spare != nil {
		t.Errorf("got %+v, %v", api, err)
	}
	none, err := Bind[struct {
		Add func() `sym:"add"`
		A   func() `sym:"a"`
		B   func() `sym:"b|c"`
	}](l)
	if none != nil || err == nil || err.Error() != l.Path+" lacks a, b or c" {
		t.Errorf("got %v, %v", none, err)
	}
}

func TestModesDecideWhenSymbolsResolveAndWhoSeesThem(t *testing.T) {
	dir := t.TempDir()
	user := compile(t, dir+"/libuser.so", "int provided(void); int use(void) { return provided(); }", "-Wl,-z,lazy")
	provider := compile(t, dir+"/libprovider.so", "int provided(void) { return 1; }")
	for _, step := range []struct {
		path          string
		mode          Mode
		opens, global bool
	}{
		{user, Now, false, false},
		{provider, NoLoad, false, false},
		{user, 0, true, false},
		{provider, 0, true, false},
		{provider, NoLoad | Global, true, true},
	} {
		l, err := Open(step.path, step.mode)
		if (err == nil) != step.opens || (Process().Symbol("provided") != 0) != step.global {
			t.Fatalf("%+v: %v", step, err)
		}
		if err == nil {
			t.Cleanup(func() { l.Close() })
		}
	}
}
