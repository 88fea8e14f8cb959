package main

import (
	"context"
	"os"

	"github.com/spf13/pflag"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/daemon"
)

// runTestsStandalone takes the daemon's settings from their variables alone.
func runTestsStandalone(ctx context.Context, request *rdcdv1.RunTestsRequest, send func(*rdcdv1.RunTestsResponse) error) error {
	settings := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.Register(settings)
	cfg, err := config.Load(settings, os.Environ())
	if err != nil {
		return err
	}
	return daemon.RunTests(ctx, cfg, request, send)
}
