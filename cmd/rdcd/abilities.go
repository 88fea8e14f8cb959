package main

import (
	"github.com/rdcd/rdcd/internal/rdc/powercap"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sim"
)

// ability returns the first source that has one, or nil.
func ability[A any](sources []source.Source) (none A) {
	for _, s := range sources {
		if able, ok := s.(A); ok {
			return able
		}
	}
	return none
}

func (d *daemon) mapper() source.Mapper {
	if d.cfg.Demo {
		return sim.Fabric{}
	}
	return ability[source.Mapper](d.node.sources)
}

// controller is the only part that is given the means to change a GPU.
func (d *daemon) controller() *powercap.Controller {
	opts := powercap.Options{Node: d.engine, Store: d.store, Groups: d.groups.GPUGroups, Log: d.log}
	switch {
	case d.cfg.Demo:
		opts.Refusal = "the demo has no GPU to change"
	case d.cfg.HostRoot != d.given.HostRoot:
		opts.Refusal = "a replayed bundle has no GPU to change"
	case !d.cfg.AllowControl:
		opts.Refusal = "the daemon runs without --allow-control"
	default:
		opts.Capper, opts.Refusal = ability[source.PowerCapper](d.node.sources), "the amdgpu source is disabled"
	}
	return powercap.New(opts)
}
