// Package cli holds the commands that are gRPC clients of a running daemon,
// and the tables, JSON and CSV that they print.
package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rdcd/rdcd/internal/client"
)

// Commands returns the client commands. The error of one is a single line,
// which the caller prints.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		statusCommand(), devicesCommand(), nicsCommand(), topologyCommand(), fieldsCommand(), dmonCommand(), psCommand(),
		eventsCommand(), jobCommand(), healthCommand(), incidentsCommand(), pauseCommand(), resumeCommand(), discoverCommand(),
		watchesCommand(), topCommand(), slurmCommand(), fleetCommand(),
	}
}

// invocation is what a command has to work with once it has reached its daemon.
type invocation struct {
	*client.Conn
	cmd    *cobra.Command
	args   []string
	format format
}

// clientCommand gives cmd the flags of every client, and makes it run with a
// connection. Calls that are not streams end at --timeout.
func clientCommand(cmd *cobra.Command, formats []format, run func(context.Context, invocation) error) *cobra.Command {
	var target client.Target
	addTargetFlags(cmd.Flags(), &target)
	output := addOutputFlag(cmd.Flags(), formats)
	cmd.SilenceUsage = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		conn, err := target.Connect(cmd.Context())
		if err != nil {
			return err
		}
		defer conn.Close()
		return conn.Explain(run(cmd.Context(), invocation{conn, cmd, args, output.value}))
	}
	return cmd
}

func addTargetFlags(flags *pflag.FlagSet, t *client.Target) {
	flags.StringVarP(&t.Server, "server", "s", "", "the daemon's `HOST:PORT` or Unix socket (default RDCD_SERVER, else "+client.DefaultAddress+")")
	flags.BoolVar(&t.TLS, "tls", false, "use TLS; the other --tls flags imply it")
	flags.StringVar(&t.CA, "tls-ca", "", "PEM `file` of the authorities to trust (default RDCD_CLIENT_TLS_CA, else the system's)")
	flags.StringVar(&t.Cert, "tls-cert", "", "PEM `file` with the client's certificate (default RDCD_CLIENT_TLS_CERT)")
	flags.StringVar(&t.Key, "tls-key", "", "PEM `file` with its key (default RDCD_CLIENT_TLS_KEY)")
	flags.StringVar(&t.ServerName, "tls-server-name", "", "`name` to expect in the daemon's certificate, if not its host")
	flags.DurationVar(&t.Timeout, "timeout", 30*time.Second, "how long to wait for the daemon to answer")
}

type format string

const (
	formatTable format = "table"
	formatJSON  format = "json"
	formatCSV   format = "csv"
)

var (
	tableOrJSON = []format{formatTable, formatJSON}
	allFormats  = []format{formatTable, formatJSON, formatCSV}
)

type formatFlag struct {
	value   format
	allowed []format
}

// addOutputFlag adds --output, whose default is the table.
func addOutputFlag(flags *pflag.FlagSet, allowed []format) *formatFlag {
	output := &formatFlag{value: formatTable, allowed: allowed}
	flags.VarP(output, "output", "o", "how to print: "+output.choices())
	return output
}

func (f *formatFlag) Type() string   { return "format" }
func (f *formatFlag) String() string { return string(f.value) }

func (f *formatFlag) Set(text string) error {
	f.value = format(strings.ToLower(text))
	if !slices.Contains(f.allowed, f.value) {
		return fmt.Errorf("use one of %s", f.choices())
	}
	return nil
}

func (f *formatFlag) choices() string {
	names := make([]string, len(f.allowed))
	for i, name := range f.allowed {
		names[i] = string(name)
	}
	return strings.Join(names, ", ")
}
