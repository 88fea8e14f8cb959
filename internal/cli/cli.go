// Package cli holds the commands that are gRPC clients of a running daemon,
// and the tables, JSON and CSV that they print.
package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// Commands returns the client commands. The error of one is a single line,
// which the caller prints.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		statusCommand(), devicesCommand(), topologyCommand(), fieldsCommand(), dmonCommand(), psCommand(),
		eventsCommand(), jobCommand(), healthCommand(), incidentsCommand(), pauseCommand(), resumeCommand(), discoverCommand(),
	}
}

// invocation is what a command has to work with once it has reached its daemon.
type invocation struct {
	*connection
	cmd    *cobra.Command
	args   []string
	format format
}

// clientCommand gives cmd the flags of every client, and makes it run with a
// connection. Calls that are not streams end at --timeout.
func clientCommand(cmd *cobra.Command, formats []format, run func(context.Context, invocation) error) *cobra.Command {
	var target target
	target.register(cmd.Flags())
	output := &formatFlag{value: formatTable, allowed: formats}
	cmd.Flags().VarP(output, "output", "o", "how to print: "+output.choices())
	cmd.SilenceUsage = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		conn, err := target.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer conn.close()
		return conn.explain(run(cmd.Context(), invocation{conn, cmd, args, output.value}))
	}
	return cmd
}

type format string

const (
	formatTable format = "table"
	formatJSON  format = "json"
	formatCSV   format = "csv"
)

var tableOrJSON = []format{formatTable, formatJSON}

type formatFlag struct {
	value   format
	allowed []format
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
