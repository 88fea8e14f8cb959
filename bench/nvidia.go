package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/field"
)

// smiNames are nvidia-smi's names for the fields that both are asked for.
var smiNames = map[field.ID]string{
	field.Power: "power.draw.instant", field.Temperature: "temperature.gpu", field.MemoryTemperature: "temperature.memory",
	field.Utilization: "utilization.gpu", field.MemoryActivity: "utilization.memory", field.MemoryUsed: "memory.used",
	field.GPUClock: "clocks.gr", field.MemoryClock: "clocks.mem",
}

func needNVIDIA() error { return need("nvidia-smi", "this needs an NVIDIA GPU and its driver") }

func measureSMI(ctx context.Context, l *harness) ([]row, error) {
	if err := needNVIDIA(); err != nil {
		return nil, err
	}
	var ids, names []string
	for id, name := range smiNames {
		ids = append(ids, fmt.Sprint(uint32(id)))
		names = append(names, name)
	}
	peers := [][]string{{"nvidia-smi", "--query-gpu=" + strings.Join(names, ","), "--format=csv", "-lms", "100"}}
	if loop, err := l.nvmlLoop(ctx); err == nil {
		peers = append(peers, []string{loop, "fast"})
	} else if _, optional := errors.AsType[missing](err); !optional {
		return nil, err
	}
	ours, others, err := l.alternate(ctx, []string{"--interval=100ms", "--fields=" + strings.Join(ids, ",")}, peers...)
	rows := []row{timesLess("8 fields every 100 ms: CPU a second", ours.cpu, others[0].cpu, 1)}
	for _, loop := range others[1:] {
		rows = append(rows, row{work: "a C loop of only those fields' calls", peer: brief(loop.cpu)})
	}
	return rows, err
}

func measureNVML(ctx context.Context, l *harness) ([]row, error) {
	if err := needNVIDIA(); err != nil {
		return nil, err
	}
	loop, err := l.nvmlLoop(ctx)
	if err != nil {
		return nil, err
	}
	ours, others, err := l.alternate(ctx, nil, []string{loop})
	return []row{
		within("NVML, default fields: CPU a second", ours.cpu, others[0].cpu, 1.5),
		memoryRow("anonymous memory with the NVML worker", ours, 70),
		{work: "anonymous memory of the C loop", peer: describeMemory(others[0])},
	}, err
}

var nvmlPath = regexp.MustCompile(`path="([^"]+)"`)

// nvmlLoop builds the C loop against the library that rdcd loads.
func (l *harness) nvmlLoop(ctx context.Context) (string, error) {
	const headers = "-I/usr/local/cuda/include"
	if exec.CommandContext(ctx, "cc", headers, "-include", "nvml.h", "-fsyntax-only", "-x", "c", "/dev/null").Run() != nil {
		return "", missing("cc or nvml.h is missing; put the header's directory in CPATH")
	}
	d, err := l.daemon(ctx)
	if err != nil {
		return "", err
	}
	info, err := d.series(ctx, `rdcd_library_info{library="nvml"`)
	d.stop()
	if err != nil {
		return "", err
	}
	library := nvmlPath.FindStringSubmatch(info[0])[1]
	return l.compile(ctx, "nvml", headers, library, "-Wl,-rpath,"+filepath.Dir(library))
}

// alternate runs rdcd and each peer's command one after the other, twice, because
// together they would wait for each other in the driver. CPU times are means.
func (l *harness) alternate(ctx context.Context, args []string, peers ...[]string) (ours cost, others []cost, err error) {
	const rounds = 2
	measure := func(p *program, settling time.Duration, total *cost) error {
		if err := sleep(ctx, settling); err != nil {
			return err
		}
		c, err := rateOver(ctx, l.span, p.pid())
		c.cpu = total.cpu + c.cpu/rounds
		*total = c
		return err
	}
	others = make([]cost, len(peers))
	for range rounds {
		d, err := l.daemon(ctx, args...)
		if err != nil {
			return ours, others, err
		}
		err = measure(d.program, daemonSettleTime, &ours)
		_, unread := d.value(ctx, "rdcd_gpu_power_watts")
		d.stop()
		if err != nil || unread != nil {
			return ours, others, errors.Join(err, unread)
		}
		for i, command := range peers {
			p, err := launch(command[0], command[1:]...)
			if err != nil {
				return ours, others, err
			}
			err = measure(p, settleTime, &others[i])
			p.stop()
			if err != nil {
				return ours, others, fmt.Errorf("%w: %s", err, p.log.Bytes())
			}
		}
	}
	return ours, others, nil
}
