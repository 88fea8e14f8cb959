package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/rdcd/rdcd/internal/config"
)

const sampleConfigHead = `# Settings of rdcd, each shown with its default. To change one, remove its "#" and run
# "systemctl reload rdcd"; the log names any that need a restart.
# A flag or an RDCD_ variable overrides this file. See reference/configuration.md in rdcd's docs.
`

// manualCommand is for packaging, so that what ships cannot fall behind the program.
func manualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual DIR",
		Short:  "Write the man pages and a commented config file",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(cmd *cobra.Command, args []string) error { return writeManual(cmd.Root(), args[0]) },
	}
}

func writeManual(root *cobra.Command, dir string) error {
	sample, err := sampleConfig()
	if err != nil {
		return err
	}
	pages := filepath.Join(dir, "man")
	if err := os.MkdirAll(pages, 0o755); err != nil {
		return err
	}
	root.DisableAutoGenTag = true
	if err := doc.GenManTree(root, &doc.GenManHeader{Source: "rdcd", Manual: "rdcd manual"}, pages); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "rdcd.yaml"), []byte(sample), 0o644)
}

// sampleConfig has every setting as a comment, so that an upgrade can change a default.
func sampleConfig() (string, error) {
	flags := pflag.NewFlagSet("settings", pflag.ContinueOnError)
	flags.SortFlags = false
	config.Register(flags)
	var settings []*pflag.Flag
	flags.VisitAll(func(flag *pflag.Flag) {
		if config.IsSetting(flag.Name) {
			settings = append(settings, flag)
		}
	})
	var text strings.Builder
	text.WriteString(sampleConfigHead)
	for _, s := range settings {
		value, err := yaml.Marshal(&yaml.Node{Kind: yaml.ScalarNode, Value: s.DefValue})
		if err != nil {
			return "", fmt.Errorf("default of %s: %w", s.Name, err)
		}
		fmt.Fprintf(&text, "\n# %s (%s)\n#%s\n", s.Usage, s.Value.Type(), strings.TrimSpace(s.Name+": "+string(value)))
	}
	return text.String(), nil
}
