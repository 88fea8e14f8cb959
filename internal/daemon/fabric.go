package daemon

import (
	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/device/pci"
	"github.com/rdcd/rdcd/internal/source/sim"
	"github.com/rdcd/rdcd/internal/topology"
)

func pciBus(cfg config.Config) topology.Bus {
	if cfg.Demo {
		return sim.Tree{}
	}
	return pci.Tree{HostRoot: cfg.HostRoot}
}
