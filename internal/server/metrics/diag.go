package metrics

import (
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/source"
)

var (
	diagRunning = gauge("rdcd_gpu_diag_running", "1 while rdcd diag tests a GPU.")
	diagResult  = gauge("rdcd_gpu_diag_result", "1 for the outcome of each test in a GPU's last run of rdcd diag.")
	diagTime    = gauge("rdcd_gpu_diag_timestamp_seconds", "When a GPU's last run of rdcd diag ended.")
	diagCopy    = gauge("rdcd_gpu_diag_bandwidth_bytes_per_second", "The speed of each kind of copy in a GPU's last run of rdcd diag.")
	diagMatrix  = gauge("rdcd_gpu_diag_matrix_operations_per_second", "The FP16 matrix rate in a GPU's last run of rdcd diag.")
	diagPower   = gauge("rdcd_gpu_diag_power_watts", "The power under load in a GPU's last run of rdcd diag.")
)

// addDiag has no series for a GPU that was never tested.
func (x *Exporter) addDiag(p *page, runner *diag.Runner) {
	gpus := x.engine.Devices()
	for i := range gpus {
		gpu := &gpus[i]
		if gpu.IsPartition() {
			continue
		}
		if runner.UnderTest(gpu.PCI) {
			p.add(diagRunning, x.deviceLabels(gpu), 1)
		}
		if result, found := runner.Latest(gpu); found {
			addDiagResult(p, x.deviceLabels(gpu), &result)
		}
	}
}

func addDiagResult(p *page, l *labels, result *diag.Result) {
	p.add(diagTime, l, float64(result.Time.Unix()))
	for _, test := range result.Tests {
		p.add(diagResult, l.with("test", string(test.Name)).with("outcome", string(test.Outcome)), 1)
		if result.Shared {
			continue // its figures are partly another program's
		}
		for _, f := range test.Figures {
			switch f.Name {
			case diag.Power:
				p.add(diagPower, l, f.Value)
			case string(source.MatrixRate):
				p.add(diagMatrix, l, f.Value)
			default:
				p.add(diagCopy, l.with("copy", f.Name), f.Value)
			}
		}
	}
}
