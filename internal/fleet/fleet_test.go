package fleet

import (
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
)

func TestTheRulesRecordWhatTheCommandsWouldAsk(t *testing.T) {
	content, err := os.ReadFile("../../" + rulesFile)
	if err != nil {
		t.Fatal(err)
	}
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), "") }
	wants := map[string]string{silenceRule: Selection{}.silence(5*time.Minute, 15*time.Second)}
	for _, c := range counters {
		wants[c.rule] = gain(c.metric, 5*time.Minute)
	}
	for rule, expression := range wants {
		_, rest, _ := strings.Cut(string(content), "record: "+rule)
		recorded, _, _ := strings.Cut(rest, "record:")
		if !strings.Contains(squeeze(recorded), squeeze(expression)) {
			t.Errorf("%s should be %s", rule, expression)
		}
	}
}

func TestAPlanCoversEachMomentOnce(t *testing.T) {
	const period = 5 * time.Minute
	origin := time.Unix(1_800_000_000, 0)
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		since := origin.Add(time.Duration(random.IntN(3600)) * time.Second)
		span := Span{since, since.Add(time.Duration(1+random.IntN(3*86400)) * time.Second)}
		var evaluations []model.SamplePair
		loaded := origin.Add(time.Duration(random.IntN(2)*random.IntN(600)) * period)
		for at := loaded; !at.After(span.Until); at = at.Add(period) {
			if random.IntN(50) > 0 {
				evaluations = append(evaluations, model.SamplePair{Timestamp: model.TimeFromUnix(at.Unix()), Value: 300})
			}
		}
		p := newPlan(span, evaluations)
		parts := slices.Clone(p.raw)
		for _, e := range evaluations {
			if at := e.Timestamp.Time(); !at.Before(p.recorded.Since) && !at.After(p.recorded.Until) {
				parts = append(parts, Span{at.Add(-period), at})
			}
		}
		slices.SortFunc(parts, func(a, b Span) int { return a.Since.Compare(b.Since) })
		done := span.Since
		for _, part := range parts {
			if !part.Since.Equal(done) || part.length() > longestRawQuery {
				t.Fatalf("seed %d: %v follows %v", seed, part, done)
			}
			done = part.Until
		}
		if !done.Equal(span.Until) {
			t.Fatalf("seed %d: the plan ends at %v, want %v", seed, done, span.Until)
		}
	}
}

func TestStragglersAreFoundAcrossNodes(t *testing.T) {
	node := func(name, model string, clock, load, seconds float64) JobNode {
		return JobNode{Node: name, GPUs: []JobGPU{{Model: model, Clock: &clock, Utilization: &load, Usage: Usage{HeldSeconds: seconds}}}}
	}
	sound := node("sound", "a", 2e9, 0.95, 600)
	for name, c := range map[string]struct {
		nodes []JobNode
		want  string
	}{
		"equals":          {[]JobNode{sound, sound}, ""},
		"a slow clock":    {[]JobNode{sound, node("slow", "a", 1.5e9, 0.95, 600)}, "slow ran at 1500 MHz, and the others at 2000"},
		"others wait":     {[]JobNode{sound, node("waits", "a", 2e9, 0.6, 600)}, "sound was 95 % busy, and the others 60 %"},
		"one of 3 waits":  {[]JobNode{sound, sound, node("waits", "a", 1e9, 0.2, 600)}, ""},
		"another model":   {[]JobNode{sound, node("old", "b", 1.5e9, 0.95, 600)}, ""},
		"under a minute":  {[]JobNode{sound, node("slow", "a", 1.5e9, 0.95, 59)}, ""},
		"nothing is read": {[]JobNode{sound, {GPUs: []JobGPU{{}}}}, ""},
	} {
		var found []string
		for _, s := range (&Job{Nodes: c.nodes}).stragglers() {
			found = append(found, s.Node+" "+s.Evidence)
		}
		if got := strings.Join(found, "; "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestUsersTextStaysAValueInQueries(t *testing.T) {
	s, err := ParseSelection([]string{`cluster = "east"`, `rack!~a\d`, `user=x"} or up{a="`})
	if err == nil {
		s, err = s.job(`pod/ml/a.b-*`)
	}
	want := `m{cluster="east", rack!~"a\\d", instance=~"10\\.0\\.0\\.1:5000", user="x\"} or up{a=\"", namespace=~"ml", pod=~"a\\.b-.*", pod!=""}`
	if got := s.on("10.0.0.1:5000").workload("m"); err != nil || got != want {
		t.Errorf("got %s (%v), want %s", got, err, want)
	}
	for _, term := range []string{"east", "a=~(", "gpu=0", "a-b=c"} {
		if _, err := ParseSelection([]string{term}); err == nil {
			t.Errorf("--select %s is taken", term)
		}
	}
	for _, id := range []string{"", "pod/ml", "pod/ml/", "slurm/", "other/1"} {
		if _, err := s.job(id); err == nil {
			t.Errorf("the job %q is taken", id)
		}
	}
}

func TestCredentialsReachTheServerAndErrorsNameTheFix(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/moved/api/v1/query":
			http.Redirect(w, r, "/api/v1/query", http.StatusTemporaryRedirect)
		case r.URL.Path != "/api/v1/query":
			fmt.Fprint(w, "<html>")
		case user+password != "annsecret" && r.Header.Get("Authorization") != "Bearer secret":
			w.WriteHeader(http.StatusUnauthorized)
		case r.Header.Get("X-Scope-OrgID") == "full":
			w.WriteHeader(http.StatusUnprocessableEntity)
			fmt.Fprint(w, `{"status": "error", "error": "too many samples"}`)
		default:
			fmt.Fprint(w, `{"status": "success", "warnings": ["partial"], "data": {"result": []}}`)
		}
	}))
	defer server.Close()
	write := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	ca := write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	secret := write([]byte("\ufeffsecret\r\n"))
	withUser := strings.Replace(server.URL, "//", "//ann:secret@", 1)
	t.Setenv("RDCD_PROMETHEUS", server.URL)
	for _, c := range []struct {
		target Target
		want   string
	}{
		{Target{CA: ca, TokenFile: secret}, "warns: partial"},
		{Target{CA: ca, User: "ann", PasswordFile: secret}, "warns: partial"},
		{Target{CA: ca, URL: withUser}, "warns: partial"},
		{Target{CA: ca, URL: withUser, Headers: []string{"X-Scope-OrgID: full"}}, "refused a query: too many samples"},
		{Target{CA: ca, URL: withUser + "/graph"}, "not as Prometheus does"},
		{Target{CA: ca, URL: withUser + "/moved"}, "307"},
		{Target{CA: ca}, "401 Unauthorized; check --user"},
		{Target{URL: withUser}, "unknown authority"},
		{Target{URL: "ann:secret@prometheus:9090"}, "is not a URL"},
		{Target{TokenFile: write(nil)}, "is empty"},
		{Target{User: "ann"}, "go together"},
		{Target{Headers: []string{"secret"}}, "--header takes"},
	} {
		p, err := c.target.Connect()
		if err == nil {
			_, err = p.query(t.Context(), "up", time.Now())
		}
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(p.warningNotes())
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "secret") {
			t.Errorf("%+v: got %q, want %q and no password", c.target, got, c.want)
		}
	}
}

func TestFiguresNeverComeWithANoteThatThereAreNoSeries(t *testing.T) {
	end := time.Unix(1e9, 0)
	w := &Waste{Span: Span{end.Add(-30 * 24 * time.Hour), end}, Groups: []Group{{Name: "job/7"}}}
	want := []string{"Prometheus has data for only a few minutes of these 30d."}
	if got := w.gapNotes(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
