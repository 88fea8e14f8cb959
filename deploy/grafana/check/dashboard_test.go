// Package check reads the dashboard with Grafana's Foundation SDK, whose types are generated
// from Grafana's schemas. It is a module of its own to keep the SDK out of rdcd's dependencies.
package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/plugins"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
)

func TestMain(m *testing.M) {
	plugins.RegisterDefaultPlugins()
	m.Run()
}

// check refuses unknown and missing keys, values of a wrong type or range, panels
// that overlap or share an id, and queries that use a variable which does not exist.
func check(text string) error {
	var d dashboard.Dashboard
	err := new(dashboard.Dashboard).UnmarshalJSONStrict([]byte(text))
	// On success the SDK returns an empty list of errors, which is not nil.
	if list, isList := errors.AsType[cog.BuildErrors](err); err != nil && (!isList || len(list) > 0) {
		return err
	}
	// That list also makes the strict decoder drop what it has read.
	if err := json.Unmarshal([]byte(text), &d); err != nil {
		return err
	}
	variables := map[string]bool{"__range": true, "__rate_interval": true}
	for _, v := range d.Templating.List {
		variables[v.Name] = true
	}
	problems := []error{d.Validate()}
	places := map[uint32]image.Rectangle{}
	for _, item := range d.Panels {
		id, grid := placeOf(item)
		place := image.Rect(0, 0, int(grid.W), int(grid.H)).Add(image.Pt(int(grid.X), int(grid.Y)))
		for otherID, other := range places {
			if id == otherID || place.Overlaps(other) {
				problems = append(problems, fmt.Errorf("panel %d has the id or place of panel %d", id, otherID))
			}
		}
		places[id] = place
		if item.Panel != nil {
			problems = append(problems, checkQueries(item.Panel, variables))
		}
	}
	return errors.Join(problems...)
}

func placeOf(item dashboard.PanelOrRowPanel) (uint32, *dashboard.GridPos) {
	if item.RowPanel != nil {
		return item.RowPanel.Id, item.RowPanel.GridPos
	}
	return *item.Panel.Id, item.Panel.GridPos
}

var variableUse = regexp.MustCompile(`\$\{?(\w+)`)

func checkQueries(p *dashboard.Panel, variables map[string]bool) error {
	for _, target := range p.Targets {
		query, isPromQL := target.(*prometheus.Dataquery)
		if !isPromQL {
			return fmt.Errorf("panel %d has a query of the type %T", *p.Id, target)
		}
		for _, use := range variableUse.FindAllStringSubmatch(query.Expr, -1) {
			if !variables[use[1]] {
				return fmt.Errorf("panel %d uses the unknown variable %s", *p.Id, use[1])
			}
		}
	}
	return nil
}

func shipped(t *testing.T) string {
	t.Helper()
	content, err := os.ReadFile("../rdcd.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestTheDashboardFitsGrafanasSchema(t *testing.T) {
	if err := check(shipped(t)); err != nil {
		t.Fatal(err)
	}
}

func TestMistakesAreNoticed(t *testing.T) {
	for right, wrong := range map[string]string{
		`"description"`:   `"descripton"`,
		`"colorMode"`:     `"colourMode"`,
		`"fillOpacity"`:   `"opacity"`,
		`"instant": true`: `"instant": "yes"`,
		`"w": 24`:         `"w": 25`,
		`"x": 4`:          `"x": 3`,
		`by ($team)`:      `by ($tema)`,
	} {
		if check(strings.Replace(shipped(t), right, wrong, 1)) == nil {
			t.Errorf("%s passes for %s", wrong, right)
		}
	}
}
