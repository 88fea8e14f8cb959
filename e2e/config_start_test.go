package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func saveFile(t *testing.T, path string, content []byte) string {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestABadStartIsOneLineAndNeverSaysListening(t *testing.T) {
	running, dir := start(t), shortTempDir(t)
	typo := saveFile(t, filepath.Join(dir, "rdcd.yaml"), []byte("window: 30s\nintervall: 2s\n"))
	socket := filepath.Join(dir, "s")
	for args, cause := range map[string]string{
		"--grpc-address " + running.grpc:            "gRPC address " + running.grpc + " is already in use",
		"--metrics-address " + running.metrics:      running.metrics + " is already in use",
		"--grpc-socket " + running.socket:           "is in use by another process",
		"--no-such-flag":                            "unknown flag: --no-such-flag",
		"--config " + typo:                          `rdcd.yaml:2: unknown setting "intervall"; did you mean interval?`,
		"--fields power_usaeg":                      "did you mean RDC_FI_POWER_USAGE?",
		"--tls-client-ca " + typo:                   "has no effect without tls-cert",
		"--tls-cert " + typo + " --tls-key " + typo: "TLS certificate",
		"--grpc-address :0":                         "beyond loopback without TLS",
	} {
		r := run(t, append([]string{
			"--host-root", dir, "--rocm-path", dir, "--metrics-address", "127.0.0.1:0", "--grpc-address", "127.0.0.1:0",
			"--grpc-socket", socket, "--pause-file", filepath.Join(dir, "pause"),
		}, strings.Fields(args)...)...)
		wantRefusal(t, r, cause)
		if _, err := os.Lstat(socket); err == nil || strings.Contains(r.stderr, "listening") {
			t.Errorf("%s: it left a socket, or claimed to listen: %s", args, r.stderr)
		}
	}
	running.cli("status")
}

func TestAFlagBeatsAVariableBeatsAFileSavedOnWindows(t *testing.T) {
	file := saveFile(t, filepath.Join(t.TempDir(), "rdcd.yaml"), []byte("\ufefffields: [\"300\"]\r\nlog_format: json\r\n"))
	const power, temperature, clock = "_power_watts{", "_temperature_celsius{", "_clock_hertz{"
	for want, d := range map[string]*daemon{
		power:       startWith(t, []string{"RDCD_PORT=tcp://rdcd:5000"}, "--demo", "--config", file),
		temperature: startWith(t, []string{"RDCD_FIELDS=201"}, "--demo", "--config", file),
		clock:       startWith(t, []string{"RDCD_FIELDS=201"}, "--demo", "--config", file, "--fields", "100"),
	} {
		page, err := d.get("/metrics")
		if err != nil || !strings.HasPrefix(d.log.String(), "{") {
			t.Fatalf("got %v, and the log %s", err, d.log.String())
		}
		for _, metric := range []string{power, temperature, clock} {
			if strings.Contains(page, metric) != (metric == want) {
				t.Errorf("where only %s is wanted, %s is wrong", want, metric)
			}
		}
	}
}
