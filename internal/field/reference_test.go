package field_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite docs/reference/fields.md")

const referenceHead = `# Fields

Generated from ` + "`internal/field` by `make generate`. `rdcd fields`" + ` shows which source offers each field on a node.

- Ids below 1000000 are those of AMD's RDC, with its names and units. gRPC and the CLI use these units; a metric is in
  the base unit that ends its name.
- A name may be given in any letter case, and without its prefix.
- **Set** is the ` + "`--fields` set that includes the field. `all`" + ` includes every set; a field with none must be named.
- **Read** is how often it is sampled, if less often than ` + "`--interval`" + `.
- **P** marks a field that a partition has too. The others belong to the whole GPU.

| id | name | unit | set | read | P | metric | meaning |
|---|---|---|---|---|---|---|---|
`

func reference() string {
	var page strings.Builder
	page.WriteString(referenceHead)
	sets := map[field.Set]string{field.Default: "default", field.Profiler: "profiler", field.Extra: "all"}
	for _, f := range field.All() {
		var read, partition, metric string
		if f.Kind == field.Constant {
			read = "once"
		} else if f.Interval > 0 {
			read = f.Interval.String()
		}
		if f.PerPartition {
			partition = "P"
		}
		if f.Row.Label != "" {
			metric = fmt.Sprintf("`%s{%s=%q}`", f.Metric, f.Row.Label, f.Row.Value)
		} else if f.Metric != "" {
			metric = "`" + f.Metric + "`"
		}
		fmt.Fprintf(&page, "| %d | `%s` | %s | %s | %s | %s | %s | %s |\n", f.ID, f.Name, f.Unit.Symbol, sets[f.Set], read, partition, metric, f.Help)
	}
	page.WriteString("\n## RDMA ports\n\nEvery [port](../vendors/nics.md) is read for these, whatever `--fields` and `--interval` say.\n\n")
	page.WriteString("| id | name | unit | read | metric | meaning |\n|---|---|---|---|---|---|\n")
	for _, f := range field.NIC() {
		fmt.Fprintf(&page, "| %d | `%s` | %s | %s | `%s` | %s |\n", f.ID, f.Name, f.Unit.Symbol, f.Interval, f.Metric, f.Help)
	}
	return page.String()
}

func TestTheFieldReferenceIsCurrent(t *testing.T) {
	path := filepath.Join(testenv.Root(), "docs", "reference", "fields.md")
	if *update {
		if err := os.WriteFile(path, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if page, err := os.ReadFile(path); err != nil || string(page) != reference() {
		t.Errorf("docs/reference/fields.md differs from the catalogue; run `make generate` (%v)", err)
	}
}
