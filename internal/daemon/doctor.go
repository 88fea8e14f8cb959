package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/doctor"
	"github.com/rdcd/rdcd/internal/doctor/bundle"
)

// DoctorOptions are doctor's settings beyond the daemon's.
type DoctorOptions struct {
	Version string
	// Bundle, if set, is the file to write a bundle to.
	Bundle string
	// Active allows checks that disturb a GPU.
	Active bool
}

// Examine runs doctor on the components that a daemon with these settings would have.
// It returns the report even if the bundle cannot be written.
func Examine(ctx context.Context, given config.Config, opts DoctorOptions) (*doctor.Report, error) {
	if given.Demo {
		return nil, errors.New("demo is set, but doctor examines only real nodes; unset it")
	}
	if opts.Bundle != "" {
		if err := bundle.CheckDestination(opts.Bundle); err != nil {
			return nil, fmt.Errorf("--bundle: %w", err)
		}
	}
	cfg, cleanup, err := replayed(given)
	if err != nil {
		return nil, err
	}
	defer cleanup()
	log := zap.NewNop()
	if cfg.LogLevel == zap.DebugLevel {
		var flush func()
		log, flush = newLogger(os.Stderr, cfg.LogLevel, cfg.LogFormat == config.LogJSON)
		defer flush()
	}
	options, err := doctorOptions(cfg, opts, log)
	if err != nil {
		return nil, err
	}
	if cfg.HostRoot != given.HostRoot {
		options.Bundle = given.HostRoot
	}
	result, err := doctor.Examine(ctx, options)
	if err == nil && opts.Bundle != "" {
		if err = saveBundle(ctx, opts.Bundle, cfg.HostRoot, result); err != nil {
			err = fmt.Errorf("--bundle: %w", err)
		}
	}
	return result.Report, err
}

func doctorOptions(cfg config.Config, opts DoctorOptions, log *zap.Logger) (doctor.Options, error) {
	n, err := newNode(cfg, probeOptions{active: opts.Active}, log)
	if err != nil {
		return doctor.Options{}, err
	}
	return doctor.Options{
		Version: opts.Version, HostRoot: cfg.HostRoot, PauseFile: cfg.PauseFile, Socket: daemonSocket(cfg), Active: opts.Active,
		Sources: n.sources, Vendors: requirements,
	}, nil
}

// daemonSocket returns grpc-socket, or else RDCD_SERVER if that names a socket.
func daemonSocket(cfg config.Config) string {
	if server := strings.TrimPrefix(os.Getenv("RDCD_SERVER"), "unix:"); cfg.GRPCSocket == "" && filepath.IsAbs(server) {
		return filepath.Clean(server)
	}
	return cfg.GRPCSocket
}

func saveBundle(ctx context.Context, name, hostRoot string, result *doctor.Result) error {
	capture, err := bundle.Take(ctx, hostRoot, append(doctor.HostFiles(hostRoot), result.FabricFiles...))
	if err != nil {
		return err
	}
	report := bundle.Report{Version: result.Version, JSON: result.JSON(), Text: result.Text()}
	report.Private.IDs, report.Private.Serials = result.Identifiers()
	report.Private.Hosts, report.Private.Users = bundle.LocalNames(hostRoot)
	return capture.Save(name, report)
}
