package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"github.com/rdcd/rdcd/internal/client"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/testenv"
)

func parsed(t *testing.T, args ...string) *pflag.FlagSet {
	t.Helper()
	flags := pflag.NewFlagSet("rdcd", pflag.ContinueOnError)
	Register(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return flags
}

func mustLoad(t *testing.T, environ []string, args ...string) Config {
	t.Helper()
	c, err := Load(parsed(t, args...), environ)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func write(t *testing.T, dir, text string) string {
	t.Helper()
	name := filepath.Join(dir, "rdcd.yaml")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %v, want one line with %q", err, want)
	}
}

func TestDefaultsNeedNoInput(t *testing.T) {
	fields, err := field.Select([]string{"default"})
	if err != nil {
		t.Fatal(err)
	}
	want := Config{
		HostRoot: "/", ProfilerRateUnit: RateAuto, WorkerMemory: 1 << 30, PauseFile: "/run/rdcd/pause", KubeCredentials: "/var/run/secrets/kubernetes.io/serviceaccount",
		ROCmLibraries: []string{"hip", "hsa", "roctx", "rccl", "rocdecode", "rocjpeg"}, ROCmOpenMode: "local,lazy",
		Fields: fields, Interval: time.Second, Window: time.Minute, HistoryMemory: 64 << 20, JobRetention: 90 * 24 * time.Hour, JobStorage: 1 << 30, NameProfiles: []string{"rdcd"},
		MetricsAddress: ":5000", GRPCAddress: "127.0.0.1:50051", LogFormat: LogConsole,
	}
	hideSystemState(t)
	if got := mustLoad(t, nil, "--cert-dir="); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	file := write(t, t.TempDir(), "interval: 2s\nwindow: 20s\nhistory_memory: 2MiB\nfields: [all]\ndemo: true\n")
	c := mustLoad(t, []string{"RDCD_CONFIG=" + file, "RDCD_INTERVAL=3s", "RDCD_WINDOW=30s", "RDCD_HISTORY_MEMORY="},
		"--interval=4s", "--fields=300", "--fields=rdc_fi_gpu_temp,300", "--demo=false", "--log_format=json")
	if c.Interval != 4*time.Second || c.Window != 30*time.Second || c.HistoryMemory != 2<<20 ||
		!slices.Equal(c.Fields, []field.ID{300, 201}) || c.Demo || c.LogFormat != LogJSON {
		t.Errorf("got %+v", c)
	}
}

func TestROCmSettingsAreKeptInOneSpelling(t *testing.T) {
	c := mustLoad(t, []string{"RDCD_ROCM_OPEN_MODE=RTLD_NOW | RTLD_NOLOAD"}, "--rocm-libraries=RCCL, hip,rccl")
	if !slices.Equal(c.ROCmLibraries, []string{"hip", "rccl"}) || c.ROCmOpenMode != "no-load,now" {
		t.Errorf("got %q and %q", c.ROCmLibraries, c.ROCmOpenMode)
	}
}

func TestVariablesThatKubernetesInjectsAreIgnored(t *testing.T) {
	got := mustLoad(t, []string{"RDCD_PORT=tcp://192.0.2.1:5000", "RDCD_SERVICE_HOST=192.0.2.1", "RDCD_METRICS_PORT=x"})
	if !reflect.DeepEqual(got, mustLoad(t, nil)) {
		t.Errorf("got %+v, want the defaults", got)
	}
}

func TestLoadingAgainSeesTheChangedFile(t *testing.T) {
	dir := t.TempDir()
	flags := parsed(t, "--config", write(t, dir, ""), "--fields=300")
	for _, want := range []time.Duration{2 * time.Second, 5 * time.Second} {
		write(t, dir, "interval: "+want.String())
		if c, err := Load(flags, nil); err != nil || c.Interval != want || len(c.Fields) != 1 {
			t.Errorf("got %+v, %v; want an interval of %v", c, err, want)
		}
	}
}

func TestFilesAsPeopleSaveThemMeanTheSame(t *testing.T) {
	const plain = "# µW\ninterval: 1500ms\nfields:\n  - 300\n  - 201\nhistory-memory: 2097152\ndemo: true\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(plain)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	dir := t.TempDir()
	want := mustLoad(t, nil, "--config", write(t, dir, plain))
	if want.Interval != 1500*time.Millisecond || len(want.Fields) != 2 || !want.Demo {
		t.Fatalf("got %+v", want)
	}
	for name, text := range map[string]string{
		"BOM":       "\ufeff" + plain,
		"CRLF":      strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16 LE": utf16(unicode.LittleEndian),
		"UTF-16 BE": utf16(unicode.BigEndian),
		"markers":   "---\n" + plain + "rocm-path:\n---\n",
		"quoted":    "Interval: '1.5 s'\nfields: \"300, 201,\"\nhistory_memory: \"2097152\"\ndemo: Yes",
		"JSON":      `{"interval": "1.5s", "fields": [300, "201"], "history-memory": "2Mi", "demo": true}`,
	} {
		if got := mustLoad(t, nil, "--config", write(t, dir, text)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestMistakesInAFileNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"demo: true\n\nintervall: 1s":          `rdcd.yaml:3: unknown setting "intervall"; did you mean interval?`,
		"grpc:\n  address: :1":                 `rdcd.yaml:1: unknown setting "grpc"; did you mean grpc-address?`,
		"#\ninterval: 5":                       `rdcd.yaml:2: interval: "5" is not a duration with a unit`,
		"interval: 9ms":                        `rdcd.yaml:1: interval: "9ms" is out of range; use 10ms to`,
		"log-level: info\nlog_level: warn":     "rdcd.yaml:2: log-level is already set on line 1",
		"log-level: warning":                   "did you mean warn?",
		"fields:\n- 300\n- RDC_FI_GPU_TEMPP":   "rdcd.yaml:3: fields: ",
		"fields: []":                           "rdcd.yaml:1: fields: ",
		"interval: [1s]":                       "rdcd.yaml:1: interval: expected a plain value",
		"fields: &a [*a]":                      "rdcd.yaml:1: fields: expected a plain value",
		"history-memory: 1,5GiB":               `"1,5GiB" is not a size`,
		"history-memory: 64":                   `"64" is only 64 B`,
		"metrics-address: 5000":                `rdcd.yaml:1: metrics-address: "5000" is not HOST:PORT`,
		"metrics-address: :70000":              "needs a port from 0 to 65535",
		"rocm-path: ~/rocm":                    "only a shell expands",
		"```yaml\ndemo: true\n```":             "rdcd.yaml:1: remove the ```",
		"#\ninterval:\u00a01s\ndemo: true":     "rdcd.yaml:2: replace the non-breaking space",
		"interval=1s":                          `rdcd.yaml:1: expected lines of the form "key: value"`,
		"demo: true\n---\ninterval: 2s":        "rdcd.yaml:2: a second YAML document",
		"demo: true\nfields:\n\t- 300":         "rdcd.yaml:3: ",
		"\nhost-root: missing":                 "rdcd.yaml:2: host-root: ",
		"# caf\xe9\ndemo: true":                "save the file as UTF-8",
		"#" + strings.Repeat("x", maxFileSize): "larger than 1 MiB",
	} {
		_, err := Load(parsed(t, "--config", write(t, t.TempDir(), text)), nil)
		wantError(t, err, want)
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	_, err := Load(parsed(t), []string{"RDCD_DEMO=maybe"})
	wantError(t, err, `RDCD_DEMO: "maybe" is neither true nor false`)
}

func TestSettingsThatCannotTakeEffectAreRefused(t *testing.T) {
	pem := write(t, t.TempDir(), "")
	for args, want := range map[string]string{
		"--tls-cert=PEM":      "--tls-cert: needs tls-key",
		"--tls-key=PEM":       "--tls-key: needs tls-cert",
		"--tls-client-ca=PEM": "--tls-client-ca: has no effect",
		"--tls-cert=PEM --tls-key=PEM --allow-plaintext": "--allow-plaintext: has no effect with tls-cert",
		"--tls-cert=PEM --tls-key=PEM.gone":              "does not exist",
		"--allow-plaintext":                              "--allow-plaintext: has no effect while grpc-address is loopback",
		"--grpc-address=:1":                              "beyond loopback without TLS",
		"--grpc-address=localhost.example.com:1":         "beyond loopback without TLS",
		"--demo --rocm-path=/opt/rocm":                   "--rocm-path: has no effect with demo",
		"--interval=5s --window=2s":                      "--window: 2s is shorter than the interval",
		"--host-root=PEM":                                "is not a directory",
		"--modules=/a/libx.so,/b/libx.so":                `two modules are named "x"`,
		"--rocm-libraries=hip,rcl":                       "did you mean rccl?",
		"--rocm-libraries=,":                             "add rocm to disabled-sources",
		"--rocm-open-mode=RTLD_GLOBL":                    "is not an open mode",
		"--modules=x=":                                   "has no path",
		"--config=PEM.gone":                              "no such file",
	} {
		_, err := Load(parsed(t, strings.Fields(strings.ReplaceAll(args, "PEM", pem))...), nil)
		wantError(t, err, want)
	}
}

func TestTLSWidensOnlyTheDefaultAddress(t *testing.T) {
	pem := write(t, t.TempDir(), "")
	tls := []string{"--tls-cert", pem, "--tls-key", pem}
	if got := mustLoad(t, nil, tls...).GRPCAddress; got != ":50051" {
		t.Errorf("got %q, want all interfaces", got)
	}
	if got := mustLoad(t, []string{"RDCD_GRPC_ADDRESS=" + client.DefaultAddress}, tls...).GRPCAddress; got != client.DefaultAddress {
		t.Errorf("got %q, want the address that was given", got)
	}
}

func TestPathsInAFileAreRelativeToIt(t *testing.T) {
	dir := t.TempDir()
	c := mustLoad(t, nil, "--config", write(t, dir, "host-root: .\nmodules: [lib/librdc_rvs.so.1, fan=/a=b/x.so]"))
	want := []Module{{"rvs", filepath.Join(dir, "lib/librdc_rvs.so.1")}, {"fan", "/a=b/x.so"}}
	if c.HostRoot != dir || !slices.Equal(c.Modules, want) {
		t.Errorf("got %q and %v", c.HostRoot, c.Modules)
	}
}

func TestTheManualListsEverySettingWithItsDefault(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "reference", "configuration.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range settings(new(Config)) {
		row := "| `" + s.name + "` |"
		if s.defaultValue != "" {
			row += " `" + s.defaultValue + "` |"
		}
		if !strings.Contains(string(page), row) {
			t.Errorf("docs/reference/configuration.md has no row that starts %q", row)
		}
	}
}

func FuzzFileErrorsAreOneLineThatNamesTheFile(f *testing.F) {
	f.Add("interval: 1s\nfields: [300, all]\nmodules:\n- a=b\n")
	f.Add("a: &x [*x]\n---\n? [b]\n: c")
	f.Fuzz(func(t *testing.T, text string) {
		known := settings(new(Config))
		inputs, problems := parseFile("rdcd.yaml", []byte(text), known)
		for _, s := range known {
			_, refused := s.apply(inputs[s.name])
			problems = append(problems, refused...)
		}
		for _, err := range problems {
			wantError(t, err, "rdcd.yaml:")
		}
	})
}
