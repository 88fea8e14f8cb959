package cli

import (
	"context"

	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

func discoverCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "discover",
		Short: "Ask the vendor libraries again what they see, even if that wakes a GPU",
		Args:  cobra.NoArgs,
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		in.PreferSocket(ctx)
		if _, err := in.Discover(ctx, &rdcdv1.DiscoverRequest{}); err != nil {
			return err
		}
		status, err := in.GetStatus(ctx, &rdcdv1.GetStatusRequest{})
		if err != nil {
			return err
		}
		return writeStatus(in, status, false)
	})
}
