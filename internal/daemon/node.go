package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/doctor/bundle"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu"
	"github.com/rdcd/rdcd/internal/source/crosscheck"
	"github.com/rdcd/rdcd/internal/source/rdma"
	"github.com/rdcd/rdcd/internal/source/sim"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/workload"
)

// node is the components that read this machine, shared by the daemon and doctor.
type node struct {
	sources []source.Component
	awaited []string
	started time.Time
	uses    func() []workload.Use
	// ended and refresh are nil in the demo.
	ended   func() []workload.Use
	refresh func(context.Context)
}

func newNode(cfg config.Config, probing probeOptions, log *zap.Logger) (n node, err error) {
	n.started = time.Now()
	n.sources, n.awaited = sources(cfg, n.started, probing, log)
	if cfg.Demo {
		uses := workload.Demo(sim.GPUs())
		n.uses = func() []workload.Use { return uses }
	} else {
		options := workload.Options{HostRoot: cfg.HostRoot, KubeletSocket: cfg.KubeletSocket, MappingDirs: cfg.JobMappingDirs, Pods: podOptions(cfg), Log: log}
		for _, s := range n.sources {
			if !slices.Contains(cfg.DisabledSources, s.Describe().Name) {
				options.Listers = append(options.Listers, s)
			}
		}
		tracker := workload.New(options)
		n.sources = append(n.sources, tracker.Components()...)
		n.uses = tracker.Uses
		n.ended = tracker.Ended
		n.refresh = tracker.Refresh
	}
	if err := n.checkNames(cfg.Modules); err != nil {
		return n, err
	}
	if n.sources, err = source.Disable(n.sources, cfg.DisabledSources); err != nil {
		return n, fmt.Errorf("disabled-sources: %w", err)
	}
	return n, nil
}

// checkNames refuses a module that has the name of one of the daemon's own sources.
func (n node) checkNames(modules []config.Module) error {
	builtIn := map[string]int{stateName: 1}
	for _, s := range n.sources {
		builtIn[strings.ToLower(s.Describe().Name)]++
	}
	for _, m := range modules {
		builtIn[strings.ToLower(m.Name)]--
	}
	for _, m := range modules {
		if builtIn[strings.ToLower(m.Name)] > 0 {
			return builtInNameError(m.Name)
		}
	}
	return nil
}

func builtInNameError(name string) error {
	return fmt.Errorf("modules: %q is the name of a built-in source; write NAME=PATH with another name", name)
}

func (n node) engine(cfg config.Config, log *zap.Logger) *telemetry.Engine {
	return telemetry.New(telemetry.Options{
		HistoryBytes: cfg.HistoryMemory, PauseFile: cfg.PauseFile, Awaited: n.awaited, Log: log,
		Inspect: func(all []source.Description) []source.Finding { return crosscheck.Compare(cfg.HostRoot, all) },
	}, n.sources...)
}

// replayed unpacks a host root that is a file. It then disables every source
// but amdgpu and rdma, since the others would describe this machine and not that one.
func replayed(cfg config.Config) (_ config.Config, cleanup func(), _ error) {
	if !cfg.IsReplay() {
		return cfg, func() {}, nil
	}
	root, cleanup, err := bundle.Unpack(cfg.HostRoot)
	if err != nil {
		return cfg, nil, fmt.Errorf("host-root: %w", err)
	}
	cfg.HostRoot = root
	cfg.DisabledSources = slices.Clone(cfg.DisabledSources)
	n, _ := newNode(cfg, probeOptions{}, zap.NewNop()) // the caller's own node fails in the same way
	for _, s := range n.sources {
		if name := s.Describe().Name; name != amdgpu.Name && name != rdma.Name {
			cfg.DisabledSources = append(cfg.DisabledSources, name)
		}
	}
	return cfg, cleanup, nil
}
