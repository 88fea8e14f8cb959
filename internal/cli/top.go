package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/rdcd/rdcd/internal/top"
)

func topCommand() *cobra.Command {
	var opts top.Options
	var noColor bool
	cmd := &cobra.Command{
		Use:          "top",
		Short:        "Show the GPUs, their health and their workloads on one live screen",
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts.Color = !noColor && os.Getenv("NO_COLOR") == ""
			return top.Run(cmd.Context(), opts)
		},
	}
	addTargetFlags(cmd.Flags(), &opts.Target)
	cmd.Flags().BoolVar(&noColor, "no-color", false, "use no colour, as when NO_COLOR is set")
	return cmd
}
