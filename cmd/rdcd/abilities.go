package main

import (
	"github.com/rdcd/rdcd/internal/rdc/powercap"
	"github.com/rdcd/rdcd/internal/source"
)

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
		opts.Refusal = "the amdgpu source is disabled"
		if cappers := source.SetPowerCap.Providers(d.node.sources); len(cappers) > 0 {
			opts.Capper = cappers[0]
		}
	}
	return powercap.New(opts)
}
