package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rdcd/rdcd/internal/field"
)

// smiNames are nvidia-smi's names for the fields that both are asked for.
var smiNames = map[field.ID]string{
	field.Power: "power.draw.instant", field.Temperature: "temperature.gpu", field.MemoryTemperature: "temperature.memory",
	field.Utilization: "utilization.gpu", field.MemoryActivity: "utilization.memory", field.MemoryUsed: "memory.used",
	field.GPUClock: "clocks.gr", field.MemoryClock: "clocks.mem",
}

func needNVIDIA() error { return need("nvidia-smi", "this needs an NVIDIA GPU and its driver") }

func measureSMI(ctx context.Context, l *lab) ([]row, error) {
	if err := needNVIDIA(); err != nil {
		return nil, err
	}
	var ids, names []string
	for id, name := range smiNames {
		ids, names = append(ids, fmt.Sprint(uint32(id))), append(names, name)
	}
	ours, peer, err := l.inTurns(ctx, []string{"--interval=100ms", "--fields=" + strings.Join(ids, ",")},
		"nvidia-smi", "--query-gpu="+strings.Join(names, ","), "--format=csv", "-lms", "100")
	return []row{timesLess("8 fields every 100 ms: CPU a second", ours.cpu, peer.cpu, 1)}, err
}

var nvmlPath = regexp.MustCompile(`path="([^"]+)"`)

func measureNVML(ctx context.Context, l *lab) ([]row, error) {
	if err := needNVIDIA(); err != nil {
		return nil, err
	}
	d, err := l.daemon(ctx)
	if err != nil {
		return nil, err
	}
	info, err := d.series(ctx, `rdcd_library_info{library="nvml"`)
	if d.stop(); err != nil {
		return nil, err
	}
	library := nvmlPath.FindStringSubmatch(info[0])[1]
	const headers = "-I/usr/local/cuda/include"
	if exec.CommandContext(ctx, "cc", headers, "-include", "nvml.h", "-fsyntax-only", "-x", "c", "/dev/null").Run() != nil {
		return nil, missing("cc or nvml.h is missing; put the header's folder in CPATH")
	}
	loop, err := l.compile(ctx, "nvml", headers, library, "-Wl,-rpath,"+filepath.Dir(library))
	if err != nil {
		return nil, err
	}
	ours, peer, err := l.inTurns(ctx, nil, loop)
	return []row{
		within("NVML, default fields: CPU a second", ours.cpu, peer.cpu, 1.5),
		memoryRow("resident memory with the NVML worker", ours, 70),
		{work: "resident memory of the C loop", peer: describeMemory(peer)},
	}, err
}

// inTurns runs rdcd and a peer one after the other, twice, because together
// they would wait for each other in the driver. CPU times are means.
func (l *lab) inTurns(ctx context.Context, args []string, peerName string, peerArgs ...string) (ours, peer cost, err error) {
	const rounds = 2
	measure := func(p *program, total *cost) error {
		if err := sleep(ctx, settleTime); err != nil {
			return err
		}
		c, err := rateOver(ctx, l.span, p.pid())
		c.cpu = total.cpu + c.cpu/rounds
		*total = c
		return err
	}
	for range rounds {
		d, err := l.daemon(ctx, args...)
		if err != nil {
			return ours, peer, err
		}
		err = measure(d.program, &ours)
		_, unread := d.value(ctx, "rdcd_gpu_power_watts")
		if d.stop(); err != nil || unread != nil {
			return ours, peer, errors.Join(err, unread)
		}
		p, err := launch(peerName, peerArgs...)
		if err != nil {
			return ours, peer, err
		}
		err = measure(p, &peer)
		if p.stop(); err != nil {
			return ours, peer, fmt.Errorf("%w: %s", err, p.log.Bytes())
		}
	}
	return ours, peer, nil
}
