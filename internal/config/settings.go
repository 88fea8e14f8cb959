package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/rdcd/rdcd/internal/certs"
	"github.com/rdcd/rdcd/internal/client"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/server/kube"
	"github.com/rdcd/rdcd/internal/source/rocm"
)

const mebibyte = 1 << 20

// setting is a flag, a variable and a key of the file, all of one name.
type setting struct {
	name         string
	defaultValue string
	value        binding
	help         string
}

// settings declares every setting, and binds it to its member of c.
func settings(c *Config) []setting {
	return []setting{
		{"host-root", "/", path(&c.HostRoot, "dir"),
			"directory under which the host's sys, proc and dev are found, or a bundle to replay"},
		{"rocm-path", "", path(&c.ROCmPath, "dir"),
			"ROCm root; when given, the only place searched for ROCm libraries"},
		{"rocm-libraries", strings.Join(rocm.Names(), ","), list(&c.ROCmLibraries, parseROCmLibraries),
			"ROCm libraries whose paths and versions are reported"},
		{"rocm-open-mode", "local,lazy", scalar(&c.ROCmOpenMode, "mode", parseOpenMode),
			"how those libraries are opened: local, global or no-load, and lazy or now"},
		{"modules", "", list(&c.Modules, parseModules),
			"extra libraries with the RDC module ABI, each NAME=PATH or PATH"},
		{"disabled-sources", "", list(&c.DisabledSources, parseNames),
			"sources never to start, named as rdcd status names them"},
		{"profiler-rate-unit", "auto", choice(&c.ProfilerRateUnit, RateAuto, RateSecond, RateMillisecond),
			"time unit of the profiler module's rates: auto, second or millisecond"},
		{"worker-memory", "1GiB", size(&c.WorkerMemory, 16*mebibyte),
			"resident memory at which a worker is restarted"},
		{"pause-file", "/run/rdcd/pause", path(&c.PauseFile, "file"),
			"while this file exists, no worker holds a GPU"},
		{"demo", "false", boolean(&c.Demo),
			"serve a simulated node of eight GPUs in place of this one"},

		{"fields", "default", list(&c.Fields, parseFields),
			"fields to export: ids, names and the sets default, profiler and all"},
		{"interval", "1s", duration(&c.Interval, 10*time.Millisecond, 24*time.Hour),
			"time between samples of the exported fields"},
		{"window", "60s", duration(&c.Window, 10*time.Millisecond, 24*time.Hour),
			"span of the exported maximum, minimum and mean"},
		{"history-memory", "64MiB", size(&c.HistoryMemory, mebibyte),
			"memory for past samples, over all watches"},
		{"state-dir", "", path(&c.StateDir, "dir"),
			"where groups and jobs are saved; by default $STATE_DIRECTORY, else /var/lib/rdcd if it is writable, else nowhere"},
		{"job-retention", "90d", age(&c.JobRetention, time.Hour),
			"how long an ended job's report is kept"},
		{"job-storage", "1GiB", size(&c.JobStorage, 16*mebibyte),
			"disk space for ended jobs' reports; past it the oldest go"},

		{"name-profiles", "rdcd", list(&c.NameProfiles, parseNames),
			"whose metric names to serve: any of rdcd, amd, amd-prefixed, rdc, dcgm and jobstats"},
		{"labels", "", bind(&c.Labels, kindPairs, parsePairs),
			"fixed labels for every series, each NAME=VALUE"},
		{"node-name", "", scalar(&c.NodeName, "name", func(s string) (string, error) { return s, nil }),
			"name of this node in Kubernetes, and in the profiles that have a label for it; by default this machine's"},

		{"health-thresholds", "", bind(&c.HealthThresholds, kindPairs, parseThresholds),
			"limits of the health rules to change, each NAME=VALUE, such as pcie-replays=20"},
		{"diag-thresholds", "", bind(&c.DiagThresholds, kindPairs, parseDiagThresholds),
			"thresholds of rdcd diag to change, each NAME=VALUE, such as same-model=0.9"},
		{"expected-gpus", "0", scalar(&c.ExpectedGPUs, "count", parseCount),
			"GPUs that this node should have; fewer is a failure"},
		{"expected-nic-ports", "0", scalar(&c.ExpectedNICPorts, "count", parseCount),
			"RDMA ports that should be up for this node's GPUs; fewer is a failure"},
		{"amd-health-socket", "", path(&c.AMDHealthSocket, "file"),
			"Unix socket on which to tell AMD's device plugin of failed GPUs"},
		{"node-condition", "false", boolean(&c.NodeCondition),
			"keep the condition GPUProblem of this Kubernetes node current"},
		{"node-taint", "false", boolean(&c.NodeTaint),
			"taint this Kubernetes node with rdcd/gpu-failed:NoSchedule while its health is a failure"},
		{"kube-credentials", kube.ServiceAccountDir, path(&c.KubeCredentials, "dir"),
			"directory with the token and ca.crt for the Kubernetes API server"},

		{"kubelet-socket", "", path(&c.KubeletSocket, "file"),
			"the kubelet's pod-resources socket; by default looked for under host-root"},
		{"job-mapping-dirs", "", list(&c.JobMappingDirs, parsePaths),
			"directories in which a Slurm prolog names the job of each GPU; by default /run/exporter under host-root"},
		{"workload-labels", "false", boolean(&c.WorkloadLabels),
			"put a GPU's pod or job on each of its series, and not only on rdcd_gpu_workload_info"},
		{"pod-uid", "false", boolean(&c.PodUID),
			"add a pod's UID to its workload series and its record"},
		{"pod-labels", "", list(&c.PodLabels, parsePodLabels),
			"keys of the pod labels to add to a pod's workload series and its record"},
		{"account-label", "false", boolean(&c.AccountLabel),
			"add a Slurm job's account to its workload series"},

		{"metrics-address", ":5000", address(&c.MetricsAddress),
			"where /metrics, /healthz and /readyz are served"},
		{"web-config-file", "", path(&c.WebConfigFile, "file"),
			"exporter-toolkit file with TLS and basic auth for the metrics address"},

		{"grpc-address", client.DefaultAddress, address(&c.GRPCAddress),
			"where gRPC is served; with TLS or unauth-comm the default is all interfaces"},
		{"grpc-socket", "", path(&c.GRPCSocket, "file"),
			"Unix socket for gRPC; by default named after the port, in /run/rdcd or a directory of the user"},
		{"tls-cert", "", path(&c.TLSCert, "file"),
			"PEM certificate chain for the gRPC address"},
		{"tls-key", "", path(&c.TLSKey, "file"),
			"PEM private key of tls-cert"},
		{"tls-client-ca", "", path(&c.TLSClientCA, "file"),
			"PEM authorities; every TLS client needs a certificate from one, and is an operator"},
		{"allow-plaintext", "false", boolean(&c.AllowPlaintext),
			"serve gRPC without TLS beyond loopback; such clients can only read and watch"},
		{"cert-dir", certs.DefaultDir, path(&c.CertDir, "dir"),
			"certificates in the layout of AMD's RDC; if they are there, gRPC is served with mutual TLS"},
		{"pinned-cert", "false", boolean(&c.PinnedCert),
			"use the pinned certificates in cert-dir"},
		{"unauth-comm", "false", boolean(&c.Unauthenticated),
			"serve without TLS, and let whoever can connect use the RDC service"},
		{"allow-control", "false", boolean(&c.AllowControl),
			"let an operator change a GPU's power cap"},

		{"log-level", "info", choice(&c.LogLevel, zapcore.DebugLevel, zapcore.InfoLevel, zapcore.WarnLevel, zapcore.ErrorLevel),
			"lowest severe messages to log: debug, info, warn or error"},
		{"log-format", "console", choice(&c.LogFormat, LogConsole, LogJSON),
			"encoding of the log: console or json"},
	}
}

// variable gives the environment variable of a setting.
func variable(name string) string {
	return "RDCD_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// canonical gives the name of a setting as flags spell it.
func canonical(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "_", "-")
}

func parseFields(in input) ([]field.ID, error) {
	return field.Select(splitList(in.items...))
}

func parseNames(in input) ([]string, error) {
	return splitList(strings.ToLower(strings.Join(in.items, ","))), nil
}

var podLabelKey = regexp.MustCompile(`^([a-z0-9.-]{1,253}/)?[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func parsePodLabels(in input) ([]string, error) {
	keys := splitList(in.items...)
	for _, key := range keys {
		if !podLabelKey.MatchString(key) {
			return nil, fmt.Errorf("%q is not the key of a label, such as team or app.kubernetes.io/name", key)
		}
	}
	return keys, nil
}

func parseROCmLibraries(in input) ([]string, error) {
	names := splitList(strings.ToLower(strings.Join(in.items, ",")))
	known := rocm.Names()
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%q is not one of %s%s", name, strings.Join(known, ", "), suggest(name, known))
		}
	}
	if len(names) == 0 {
		return nil, errors.New("names no library; to open none, add " + rocm.Name + " to disabled-sources")
	}
	return slices.DeleteFunc(known, func(name string) bool { return !slices.Contains(names, name) }), nil
}

func parseOpenMode(s string) (string, error) {
	mode, err := dl.ParseMode(s)
	return mode.String(), err
}

func parseThresholds(in input) (map[string]string, error) {
	given, err := parsePairs(in)
	if err == nil {
		_, err = health.ParseThresholds(given)
	}
	return given, err
}

func parseDiagThresholds(in input) (map[string]string, error) {
	given, err := parsePairs(in)
	if err == nil {
		_, err = diag.DefaultThresholds.With(given)
	}
	return given, err
}

func parseCount(s string) (int, error) {
	n, err := strconv.ParseUint(s, 10, 10)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number from 0 to 1023", s)
	}
	return int(n), nil
}
