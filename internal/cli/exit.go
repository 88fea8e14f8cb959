package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

// The exit statuses of a health check, as node-problem-detector and Nagios read them.
const (
	exitProblem = 1
	exitUnknown = 2
)

// ExitError ends a command with a chosen status, and a message if it has a cause.
type ExitError struct {
	Code  int
	Cause error
}

func (e ExitError) Error() string {
	if e.Cause == nil {
		return fmt.Sprintf("exit status %d", e.Code)
	}
	return e.Cause.Error()
}

// exitUnknownOnError makes a health check that could not be made exit with exitUnknown.
// The usual status 1 would be taken for a failed GPU, and drain the node.
func exitUnknownOnError(cmd *cobra.Command) {
	check := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := check(cmd, args)
		if _, isVerdict := errors.AsType[ExitError](err); err == nil || isVerdict {
			return err
		}
		return ExitError{exitUnknown, err}
	}
	cmd.SetFlagErrorFunc(unknownVerdict)
}

// unknownVerdict keeps a mistake on the command line from draining a node.
func unknownVerdict(cmd *cobra.Command, err error) error {
	return ExitError{exitUnknown, fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())}
}
