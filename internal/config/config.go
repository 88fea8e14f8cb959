// Package config holds the daemon's settings. Each is declared once, in
// settings.go, and comes from a flag, else an RDCD_* variable, else a YAML
// file, else its default.
package config

import (
	"os"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/rdcd/rdcd/internal/field"
)

// Config is a checked set of settings. Its paths are absolute, or empty if unset.
type Config struct {
	// File is the YAML file that was read, if any.
	File string

	HostRoot         string
	ROCmPath         string
	ROCmLibraries    []string
	ROCmOpenMode     string // such as "local,lazy"
	Modules          []Module
	DisabledSources  []string
	ProfilerRateUnit RateUnit
	WorkerMemory     int64 // bytes
	PauseFile        string
	Demo             bool

	// Fields are those that the exporter serves, in order and without repeats.
	Fields        []field.ID
	Interval      time.Duration
	Window        time.Duration
	HistoryMemory int64 // bytes
	NameProfiles  []string
	Labels        map[string]string
	NodeName      string

	HealthThresholds map[string]string
	DiagThresholds   map[string]string
	ExpectedGPUs     int
	ExpectedNICPorts int
	AMDHealthSocket  string
	NodeCondition    bool
	NodeTaint        bool
	KubeCredentials  string

	KubeletSocket  string
	JobMappingDirs []string
	WorkloadLabels bool
	PodUID         bool
	PodLabels      []string
	AccountLabel   bool

	MetricsAddress string
	WebConfigFile  string

	GRPCAddress    string
	GRPCSocket     string
	TLSCert        string
	TLSKey         string
	TLSClientCA    string
	AllowPlaintext bool

	CertDir    string
	PinnedCert bool
	// SkippedCerts says why the certificates in CertDir are there but not used.
	SkippedCerts string
	// Unauthenticated opens the RDC service to whoever can connect.
	Unauthenticated bool
	// AllowControl lets an operator change a GPU.
	AllowControl bool

	// StateDir is empty to keep state in memory.
	StateDir string
	// JobRetention and JobStorage, in bytes, bound the ended jobs that are kept there.
	JobRetention time.Duration
	JobStorage   int64

	LogLevel  zapcore.Level
	LogFormat LogFormat
}

// Module is an extra library with the RDC module ABI.
type Module struct {
	Name, Path string
}

// RateUnit is the time unit of the rates that the profiler module reports.
type RateUnit string

// The values of profiler-rate-unit.
const (
	RateAuto        RateUnit = "auto"
	RateSecond      RateUnit = "second"
	RateMillisecond RateUnit = "millisecond"
)

// LogFormat is the encoding of log lines.
type LogFormat string

// The values of log-format.
const (
	LogConsole LogFormat = "console"
	LogJSON    LogFormat = "json"
)

// IsReplay reports whether the host root is a bundle, and not a directory.
func (c *Config) IsReplay() bool {
	root, err := os.Stat(c.HostRoot)
	return err == nil && !root.IsDir()
}
