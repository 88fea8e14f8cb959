package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rdcd/rdcd/internal/cli"
	"github.com/rdcd/rdcd/internal/daemon"
	"github.com/rdcd/rdcd/internal/terminal"
)

func configCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "config", Short: "Work with a file of settings", Args: cobra.NoArgs}
	cmd.AddCommand(&cobra.Command{
		Use:     "check FILE",
		Short:   "Name the line of every error in a file of settings",
		Example: "  rdcd config check /etc/rdcd/rdcd.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == "" {
				return errors.New("the file's name is empty")
			}
			problems := daemon.CheckConfig(args[0])
			for _, err := range problems {
				fmt.Fprintln(cmd.OutOrStdout(), terminal.Printable(err.Error()))
			}
			if len(problems) > 0 {
				return cli.ExitError{Code: 1}
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), terminal.Printable(args[0]), "is valid.")
			return err
		},
	})
	return cmd
}
