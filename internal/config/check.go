package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/rdcd/rdcd/internal/client"
)

// origins says where each setting was last given; a default has no origin.
type origins map[string]string

func (o origins) errorf(name, format string, args ...any) error {
	origin := o[name]
	if origin == "" {
		origin = name
	}
	return fmt.Errorf("%s: %w", origin, fmt.Errorf(format, args...))
}

// checkCombinations refuses settings that cannot take effect, alone or together.
func checkCombinations(c Config, given origins) (problems []error) {
	const notInDemo = "has no effect with demo, which reads nothing from this node; drop one of them"
	const notReal = "would give made-up or recorded health to a real scheduler with demo or a bundle; drop one of them"
	unreal := c.Demo || c.IsReplay()
	tls := c.TLSCert != ""
	local := client.IsLoopback(c.GRPCAddress)
	setInDemo := func(name string) bool { return c.Demo && given[name] != "" }
	for _, rule := range []struct {
		broken        bool
		name, problem string
	}{
		{c.HostRoot == "", "host-root", "is empty; use / for this machine"},
		{len(c.Fields) == 0, "fields", "names no field; use ids, names or a set such as default"},
		{given["window"] != "" && c.Window < c.Interval, "window",
			fmt.Sprintf("%v is shorter than the interval of %v, and so would be empty at times", c.Window, c.Interval)},

		{c.Demo && c.HostRoot != "/", "host-root", notInDemo},
		{c.Demo && c.ROCmPath != "", "rocm-path", notInDemo},
		{setInDemo("rocm-libraries"), "rocm-libraries", notInDemo},
		{setInDemo("rocm-open-mode"), "rocm-open-mode", notInDemo},
		{c.Demo && c.AMDHealthSocket != "", "amd-health-socket", "would give made-up health to a real scheduler with demo; drop one of them"},
		{unreal && c.NodeCondition, "node-condition", notReal},
		{unreal && c.NodeTaint, "node-taint", notReal},
		{c.Demo && c.KubeletSocket != "", "kubelet-socket", notInDemo},
		{c.Demo && len(c.JobMappingDirs) > 0, "job-mapping-dirs", notInDemo},
		{c.Demo && c.PodUID, "pod-uid", notInDemo},
		{c.Demo && len(c.PodLabels) > 0, "pod-labels", notInDemo},
		{c.Demo && len(c.Modules) > 0, "modules", notInDemo},
		{c.Demo && c.ProfilerRateUnit != RateAuto, "profiler-rate-unit", notInDemo},

		{tls && c.TLSKey == "", "tls-cert", "needs tls-key too"},
		{!tls && c.TLSKey != "", "tls-key", "needs tls-cert too"},
		{!tls && c.TLSClientCA != "", "tls-client-ca", "has no effect without tls-cert and tls-key"},
		{tls && c.AllowPlaintext, "allow-plaintext", "has no effect with tls-cert; drop one of them"},
		{local && c.AllowPlaintext, "allow-plaintext", "has no effect while grpc-address is loopback; set that too, for example to :" + client.DefaultPort},
		{tls && c.Unauthenticated, "unauth-comm", "serves without TLS, and cannot go with tls-cert; drop one of them"},
		{!tls && !local && !c.AllowPlaintext && !c.Unauthenticated, "grpc-address",
			c.GRPCAddress + " reaches beyond loopback without TLS; run `rdcd certs`, set tls-cert and tls-key, or set allow-plaintext or unauth-comm"},
		{c.AllowControl && !local && c.TLSClientCA == "", "allow-control",
			"cannot go with " + c.GRPCAddress + ", which reaches beyond loopback without client certificates; run `rdcd certs` and serve mutual TLS, or set grpc-address to " + client.DefaultAddress},
	} {
		if rule.broken {
			problems = append(problems, given.errorf(rule.name, "%s", rule.problem))
		}
	}
	return problems
}

// checkPaths does not check libraries: a missing one shows as its source's state.
func checkPaths(c Config, given origins) (problems []error) {
	for _, p := range []struct {
		name, path string
		isDir      bool // a bundle is accepted too
	}{
		{"host-root", c.HostRoot, true},
		{"web-config-file", c.WebConfigFile, false},
		{"tls-cert", c.TLSCert, false},
		{"tls-key", c.TLSKey, false},
		{"tls-client-ca", c.TLSClientCA, false},
	} {
		if p.path == "" {
			continue
		}
		switch info, err := os.Stat(p.path); {
		case errors.Is(err, fs.ErrNotExist):
			problems = append(problems, given.errorf(p.name, "%q does not exist", p.path))
		case err != nil:
			problems = append(problems, given.errorf(p.name, "%w", err))
		case p.isDir && !info.IsDir() && !mayBeBundle(p.path, info):
			problems = append(problems, given.errorf(p.name, "%q is not a directory, nor a .tar.gz such as rdcd doctor --bundle writes", p.path))
		case !p.isDir && info.IsDir():
			problems = append(problems, given.errorf(p.name, "%q is a directory, not a file", p.path))
		}
	}
	return problems
}

// mayBeBundle checks for the gzip magic number. Unpacking reports any other problem.
func mayBeBundle(path string, info fs.FileInfo) bool {
	if !info.Mode().IsRegular() {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return true
	}
	defer f.Close()
	var magic [2]byte
	_, _ = f.ReadAt(magic[:], 0) // a shorter file does not match
	return magic == [2]byte{0x1f, 0x8b}
}
