package module

import (
	"os"
	"path/filepath"
)

// prepareEnvironment sets what the profiler reads as it loads. An operator's
// own settings stand.
func prepareEnvironment(root string) {
	// A worker never inherits this, but the module must not meet it in any host.
	_ = os.Unsetenv("HSA_TOOLS_LIB")

	// Unaided, the profiler looks for its counter definitions in the wrong place.
	setDefault("ROCPROFILER_METRICS_PATH", filepath.Join(root, "share", "rocprofiler-sdk"))
	if file := filepath.Join(root, "libexec", "rocprofiler", "counters", "derived_counters.xml"); exists(file) {
		setDefault("ROCP_METRICS", file)
	}
	// Standing queues slow the GPU's real work.
	setDefault("ROCPROFILER_ONDEMAND_QUEUE", "1")
	// Otherwise a log file appears in the working directory.
	setDefault("ROCPROFILER_SAMPLE_OUTPUT_FILE", "stderr")
}

func setDefault(name, value string) {
	if os.Getenv(name) == "" {
		_ = os.Setenv(name, value)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
