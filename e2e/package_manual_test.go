package e2e

import (
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/rdcd/rdcd/internal/config"
)

func writtenManual(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	if r := run(t, "manual", dir); r.code != 0 {
		t.Fatal(r.stderr)
	}
	return dir
}

func settingFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("rdcd", pflag.ContinueOnError)
	config.Register(flags)
	return flags
}

func TestThePackagedConfigShowsEverySettingAtItsDefault(t *testing.T) {
	dir := writtenManual(t)
	shipped := packagedText(t, dir, "rdcd.yaml")
	uncommented := regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(shipped, "$1")
	settingFlags().VisitAll(func(flag *pflag.Flag) {
		if config.IsSetting(flag.Name) && !strings.Contains(uncommented, "\n"+flag.Name+":") {
			t.Errorf("%s is missing", flag.Name)
		}
	})
	want, err := config.Load(settingFlags(), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{shipped, uncommented} {
		want.File = saveFile(t, filepath.Join(dir, "rdcd.yaml"), []byte(text))
		if got, err := config.Load(settingFlags(), []string{"RDCD_CONFIG=" + want.File}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v (%v), want %+v, from:\n%s", got, err, want, text)
		}
	}
}

func TestEveryCommandAndSettingIsInTheManPages(t *testing.T) {
	dir := writtenManual(t)
	page := packagedText(t, dir, "man/rdcd.1")
	settingFlags().VisitAll(func(flag *pflag.Flag) {
		if !strings.Contains(page, "--"+flag.Name+`\fP`) {
			t.Errorf("rdcd.1 lacks --%s", flag.Name)
		}
	})
	commands := regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`).FindAllStringSubmatch(run(t, "--help").stdout, -1)
	if len(commands) == 0 {
		t.Fatal("--help lists no command")
	}
	for _, command := range commands {
		name := "rdcd-" + command[1]
		if command[1] != "help" && (!strings.Contains(page, name+"(1)") || !strings.Contains(packagedText(t, dir, "man", name+".1"), ".SH SYNOPSIS")) {
			t.Errorf("%s has no page that rdcd.1 refers to", name)
		}
	}
}
