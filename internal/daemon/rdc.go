package daemon

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/rdc"
	"github.com/rdcd/rdcd/internal/rdc/powercap"
	"github.com/rdcd/rdcd/internal/server/grpcserver"
	"github.com/rdcd/rdcd/internal/source"
)

// rdcService adds AMD's RDC protocol to the gRPC server.
func (d *daemon) rdcService() *grpcserver.Extension {
	opts := rdc.Options{
		Engine: d.engine, Groups: d.groups, Policies: d.policies, Health: d.health, Jobs: d.jobs, Diag: d.diag,
		Control: d.control, Version: d.version, Log: d.log,
	}
	return &grpcserver.Extension{
		Register: func(server grpc.ServiceRegistrar) { rdc.Register(server, opts) },
		Serves:   rdc.Serves,
		WithCaller: func(ctx context.Context, name string, owner limit.Caller, closed <-chan struct{}) context.Context {
			return rdc.WithCaller(ctx, rdc.Caller{Name: name, Owner: owner, Connection: closed})
		},
		Open: d.cfg.Unauthenticated,
	}
}

// controller returns the only part that can change a GPU.
func (d *daemon) controller() *powercap.Controller {
	opts := powercap.Options{Node: d.engine, Store: d.store, Groups: d.groups.GPUGroups, Log: d.log}
	switch {
	case d.cfg.Demo:
		opts.Refusal = "the demo has no GPU to change"
	case d.isReplay():
		opts.Refusal = "a replayed bundle has no GPU to change"
	case !d.cfg.AllowControl:
		opts.Refusal = "the daemon runs without --allow-control"
	default:
		opts.Refusal = "the amdgpu source is disabled"
		if cappers := source.SetPowerCap.Providers(d.node.sources); len(cappers) > 0 {
			opts.Capper = cappers[0]
		}
	}
	controller := powercap.New(opts)
	for _, id := range controller.Groups() {
		_ = d.groups.Keep(id) // the controller ends the cap of a destroyed group
	}
	return controller
}
