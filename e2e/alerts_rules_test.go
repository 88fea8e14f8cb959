package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/testenv"
)

type alertRule struct {
	Alert, Expr string
	Annotations struct{ Runbook string }
}

func alertRules(t *testing.T) (rules []alertRule) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []alertRule } }
	if err := yaml.Unmarshal([]byte(deployedFile(t, "prometheus/rules.yaml")), &file); err != nil {
		t.Fatal(err)
	}
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

// inRunbook returns, sorted, what a pattern's first group matches in the runbook.
func inRunbook(t *testing.T, pattern string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "docs/runbook.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	return slices.Sorted(slices.Values(found))
}

func TestAlertsEachLinkToTheirEntryInTheRunbook(t *testing.T) {
	var names []string
	for _, rule := range alertRules(t) {
		if rule.Alert == "" {
			continue
		}
		names = append(names, rule.Alert)
		if want := "docs/runbook.md#" + strings.ToLower(rule.Alert); rule.Annotations.Runbook != want {
			t.Errorf("%s links to %q, want %q", rule.Alert, rule.Annotations.Runbook, want)
		}
	}
	slices.Sort(names)
	if entries := inRunbook(t, `(?m)^### (\w+)$`); !slices.Equal(entries, names) {
		t.Errorf("the runbook has %v, and the alerts are %v", entries, names)
	}
}

func TestAlertsRunbookHasEveryHealthRule(t *testing.T) {
	rows, want := inRunbook(t, "(?m)^\\| `([a-z_]+)` \\|"), slices.Sorted(slices.Values(health.Rules()))
	if !slices.Equal(rows, want) {
		t.Errorf("the runbook has %v, and the rules are %v", rows, want)
	}
}

// TestHelmAlertsFireWhenTheyShould runs the cases; this makes sure that there are some.
func TestAlertsEachHaveAFiringAndAQuietCase(t *testing.T) {
	var file struct {
		Tests []struct {
			Cases []struct {
				Alertname string
				Expected  []yaml.Node `yaml:"exp_alerts"`
			} `yaml:"alert_rule_test"`
		}
	}
	if err := yaml.Unmarshal([]byte(deployedFile(t, "prometheus/rules_test.yaml")), &file); err != nil {
		t.Fatal(err)
	}
	firing, quiet := map[string]bool{}, map[string]bool{}
	for _, test := range file.Tests {
		for _, c := range test.Cases {
			firing[c.Alertname] = firing[c.Alertname] || len(c.Expected) > 0
			quiet[c.Alertname] = quiet[c.Alertname] || len(c.Expected) == 0
		}
	}
	for _, rule := range alertRules(t) {
		if rule.Alert != "" && (!firing[rule.Alert] || !quiet[rule.Alert]) {
			t.Errorf("%s: a firing case %t, a quiet one %t", rule.Alert, firing[rule.Alert], quiet[rule.Alert])
		}
	}
}

func TestAlertsNameOnlyMetricsAndRulesThatExist(t *testing.T) {
	t.Parallel()
	var expressions strings.Builder
	for _, rule := range alertRules(t) {
		expressions.WriteString(rule.Expr + "\n")
	}
	for _, match := range regexp.MustCompile(`rule=~?"([^"]+)"`).FindAllStringSubmatch(expressions.String(), -1) {
		for name := range strings.SplitSeq(match[1], "|") {
			if !slices.Contains(health.Rules(), name) {
				t.Errorf("there is no health rule %s", name)
			}
		}
	}
	// The demo has eight GPUs, and so lacks one: a fault of the node.
	d := start(t, "--demo", "--expected-gpus", "9", "--health-thresholds", "silence=1s")
	d.awaitMetric(1, "rdcd_node_fault", "rule", "missing_gpus", "severity", "fail", "acknowledged", "false")
	if _, err := rdcdv1.NewDiagServiceClient(d.dial()).RunTests(t.Context(), &rdcdv1.RunTestsRequest{Duration: durationpb.New(time.Hour)}); err != nil {
		t.Fatal(err)
	}
	d.eventually(func() error {
		s := d.scrape()
		for _, name := range regexp.MustCompile(`rdcd_\w+`).FindAllString(expressions.String(), -1) {
			if len(s.Find(name)) == 0 {
				return fmt.Errorf("the demo has no %s", name)
			}
		}
		return nil
	})
}
