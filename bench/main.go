// Command bench measures rdcd beside its peers, and prints each ratio against
// its goal. docs/dev/performance.md has the methods and the current figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/rdcd/rdcd/internal/worker"
)

// benchmark gives some rows of the table.
type benchmark struct {
	name, about string
	run         func(context.Context, *harness) ([]row, error)
}

var benchmarks = []benchmark{
	{"site", "CPU and memory beside node_exporter, scraped every 15 s", measureSite},
	{"scrape", "CPU and latency beside node_exporter, scraped every second", measureScrapes},
	{"memory", "anonymous memory after an hour's worth of samples and scrapes", measureMemory},
	{"idle", "wake-ups with nothing exported", measureIdle},
	{"calls", "160 values in one call beside 160 RDC calls", measureCalls},
	{"history", "memory for a kept sample", measureHistory},
	{"worker", "512 values through a worker beside the same in-process", measureWorker},
	{"pass", "one sampling pass beside a C loop of pread", measurePass},
	{"rocm-smi", "sensors and tables beside librocm_smi64", measureRSMI},
	{"scale", "640 devices and 1,000 streams beside a tenth of that", measureScale},
	{"large-node", "ten times the GPUs, NICs, processes and stored jobs beside the usual", measureLargeNode},
	{"fleet", "rdcd fleet on a generated Prometheus database of 1,000 nodes", measureFleet},
	{"nvidia-smi", "CPU at 100 ms beside nvidia-smi", measureSMI},
	{"nvml", "CPU of the default fields beside a C loop of NVML calls", measureNVML},
	{"burst", "whether a 200 ms power burst shows in the next scrape", measureBurst},
	{"slowdown", "what sampling costs a GPU job", measureSlowdown},
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == worker.Command {
		os.Exit(worker.Serve(openSynthetic))
	}
	if len(os.Args) == 4 && os.Args[1] == nodeCommand {
		exitOn(serveNode(os.Args[2], os.Args[3]))
		return
	}
	var l harness
	flag.StringVar(&l.rdcd, "rdcd", "", "the binary to measure; by default it is built from this module")
	flag.StringVar(&l.captures, "captures", "../shared/data", "the directory that has hosts/eight-gpu.tar.gz")
	flag.StringVar(&l.nodeExporter, "node-exporter", "prometheus-node-exporter", "the node_exporter binary")
	flag.StringVar(&l.rocm, "rocm", "/opt/rocm", "the prefix that has librocm_smi64 and its header")
	flag.DurationVar(&l.span, "duration", 30*time.Second, "how long each timed measurement runs")
	flag.Usage = usage
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, &l, flag.Args())
	stop()
	exitOn(err)
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func usage() {
	fmt.Fprintln(os.Stderr, "usage: go run ./bench [flags] [benchmark...]\n\nBenchmarks (all by default):")
	for _, b := range benchmarks {
		fmt.Fprintf(os.Stderr, "  %-11s %s\n", b.name, b.about)
	}
	fmt.Fprintln(os.Stderr, "\nFlags:")
	flag.PrintDefaults()
}

// run fails if a benchmark breaks. A missed goal or a missing peer is a row.
func run(ctx context.Context, l *harness, names []string) (err error) {
	for _, name := range names {
		if !slices.ContainsFunc(benchmarks, func(b benchmark) bool { return b.name == name }) {
			return fmt.Errorf("there is no benchmark %q; -help lists them", name)
		}
	}
	if l.span < 2*time.Second {
		return errors.New("-duration must be 2s at least")
	}
	if l.dir, err = os.MkdirTemp("", "bench"); err != nil {
		return err
	}
	defer os.RemoveAll(l.dir)
	var table []row
	for _, b := range benchmarks {
		if len(names) > 0 && !slices.Contains(names, b.name) || ctx.Err() != nil {
			continue
		}
		fmt.Fprintf(os.Stderr, "%s: %s (load %s)\n", b.name, b.about, loadAverage())
		rows, failure := b.run(ctx, l)
		if reason, skipped := errors.AsType[missing](failure); skipped {
			rows = []row{{work: b.name, verdict: "skipped: " + string(reason)}}
		} else if failure != nil {
			rows = []row{{work: b.name, verdict: "failed"}}
			err = errors.Join(err, fmt.Errorf("%s: %w", b.name, failure))
		}
		table = append(table, rows...)
	}
	return errors.Join(err, ctx.Err(), printTable(os.Stdout, table))
}
