package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rdcd/rdcd/internal/certs"
)

func certsCommand() *cobra.Command {
	var request certs.Request
	cmd := &cobra.Command{
		Use:   "certs",
		Short: "Make certificates for mutual TLS",
		Long: "Makes an authority, a server's and a client's certificate where the daemon and AMD's rdci look for them.\n" +
			"Whoever has the client's key is an operator.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request.Hosts = append(certs.LocalHosts(), request.Hosts...)
			made, err := certs.Make(request)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\nValid until %s for %s\n",
				strings.Join(made.Files, "\n"), made.Expires.Format(time.DateOnly), strings.Join(made.Hosts, ", "))
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Dir, "dir", certs.DefaultDir, "`directory` to write to")
	flags.StringSliceVar(&request.Hosts, "host", nil, "more `names` or IP addresses of the server, beside this machine's own")
	flags.IntVar(&request.Days, "days", 365, "life of the server's and the client's certificate")
	flags.StringVar(&request.AuthorityDir, "ca", "", "`directory` of an earlier set, whose authority signs this one")
	flags.BoolVar(&request.Replace, "force", false, "replace files that exist")
	return cmd
}
