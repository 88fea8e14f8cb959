package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

func fieldsCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:     "fields [FIELD|SET...]",
		Short:   "List the fields, and the sources that offer them",
		Example: "  rdcd fields\n  rdcd fields profiler\n  rdcd fields 300 gpu_temp --output json",
		Args:    cobra.ArbitraryArgs,
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		reply, err := in.ListFields(ctx, &rdcdv1.ListFieldsRequest{Fields: in.args})
		if err != nil {
			return err
		}
		if in.format == formatJSON {
			reports := make([]fieldReport, len(reply.GetFields()))
			for i, f := range reply.GetFields() {
				reports[i] = newFieldReport(f)
			}
			return writeJSON(in.cmd.OutOrStdout(), reports, "  ")
		}
		p := newPage(reply.GetSimulated())
		p.row("ID", "NAME", "UNIT", "SETS", "SOURCES", "MEANING")
		for _, f := range reply.GetFields() {
			p.row(fmt.Sprint(f.GetId()), f.GetName(), f.GetUnit(),
				strings.Join(f.GetSets(), ","), strings.Join(f.GetSources(), ","), f.GetHelp())
		}
		return p.write(in.cmd.OutOrStdout())
	})
}

type fieldReport struct {
	ID              uint32   `json:"id"`
	Name            string   `json:"name"`
	Type            string   `json:"type"`
	Kind            string   `json:"kind"`
	Unit            string   `json:"unit"`
	Help            string   `json:"help"`
	Metric          string   `json:"metric,omitempty"`
	Sets            []string `json:"sets"`
	PerPartition    bool     `json:"per_partition"`
	DefaultInterval float64  `json:"default_interval_seconds,omitempty"`
	Sources         []string `json:"sources"`
}

func newFieldReport(f *rdcdv1.Field) fieldReport {
	return fieldReport{
		ID: f.GetId(), Name: f.GetName(), Type: enumWord(f.GetType(), "FIELD_TYPE_"), Kind: enumWord(f.GetKind(), "FIELD_KIND_"),
		Unit: f.GetUnit(), Help: f.GetHelp(), Metric: f.GetMetric(), PerPartition: f.GetPerPartition(),
		DefaultInterval: f.GetDefaultInterval().AsDuration().Seconds(),
		Sets:            append([]string{}, f.GetSets()...), Sources: append([]string{}, f.GetSources()...),
	}
}
