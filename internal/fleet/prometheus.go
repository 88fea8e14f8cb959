// Package fleet answers questions about many nodes from the Prometheus that
// scrapes them. It needs no access to the nodes.
package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/api"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
)

// parallelQueries leaves most of the 20 that Prometheus runs at once to others.
const parallelQueries = 4

// Prometheus is a server with Prometheus's query API.
//
// It uses client_golang's api package without api/prometheus/v1, whose JSON
// library would be set up at the start of every daemon and worker.
type Prometheus struct {
	client api.Client
	// address has no password.
	address string

	mu       sync.Mutex
	warnings map[string]bool
}

// call runs a query and decodes its result.
func call[T model.Vector | model.Matrix](ctx context.Context, p *Prometheus, endpoint string, form url.Values) (T, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.client.URL("/api/v1/"+endpoint, nil).String(), strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, body, err := p.client.Do(ctx, request) //nolint:bodyclose // Do has closed it
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s did not answer in time; raise --timeout, or ask about less", p.address)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot query Prometheus: %w", err)
	}
	var reply struct {
		Status, Error string
		Warnings      []string
		Data          struct{ Result T }
	}
	err = json.Unmarshal(body, &reply)
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return nil, fmt.Errorf("%s answered %s; check --user, --password-file and --token-file", p.address, response.Status)
	case reply.Error != "":
		return nil, fmt.Errorf("%s refused a query: %s", p.address, reply.Error)
	case err != nil || reply.Status != "success":
		return nil, fmt.Errorf("%s answered %s, and not as Prometheus does; give the URL under which /api/v1/query is served", p.address, response.Status)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, warning := range reply.Warnings {
		p.warnings["Prometheus warns: "+warning] = true
	}
	return reply.Data.Result, nil
}

// warningNotes returns the server's warnings so far, such as that of a partial answer.
func (p *Prometheus) warningNotes() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.warnings))
}

func timestamp(t time.Time) string { return model.TimeFromUnixNano(t.UnixNano()).String() }

func (p *Prometheus) query(ctx context.Context, expression string, at time.Time) (model.Vector, error) {
	return call[model.Vector](ctx, p, "query", url.Values{"query": {expression}, "time": {timestamp(at)}})
}

// samples returns what is stored of some series in a span.
func (p *Prometheus) samples(ctx context.Context, series string, s Span) (model.Matrix, error) {
	return call[model.Matrix](ctx, p, "query", url.Values{"query": {series + "[" + s.promQL() + "]"}, "time": {timestamp(s.Until)}})
}

// querySteps evaluates an expression at the end of each step of a span. The steps are counted back from its end.
func (p *Prometheus) querySteps(ctx context.Context, expression string, s Span, step time.Duration) (model.Matrix, error) {
	first := s.Until.Add(-(s.length() - 1).Truncate(step))
	return call[model.Matrix](ctx, p, "query_range", url.Values{
		"query": {expression}, "start": {timestamp(first)}, "end": {timestamp(s.Until)}, "step": {strconv.FormatFloat(step.Seconds(), 'f', 3, 64)},
	})
}

// batch runs queries side by side, and ends at the first failure.
type batch struct {
	*errgroup.Group
	ctx context.Context
	p   *Prometheus
}

func (p *Prometheus) newBatch(ctx context.Context) batch {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelQueries)
	return batch{group, ctx, p}
}

// query sets result by the time that Wait returns.
func (b batch) query(result *model.Vector, expression string, at time.Time) {
	b.Go(func() (err error) {
		*result, err = b.p.query(b.ctx, expression, at)
		return err
	})
}

// Span is the time after Since, up to and including Until.
type Span struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
}

func (s Span) length() time.Duration { return s.Until.Sub(s.Since) }
func (s Span) promQL() string        { return duration(s.length()) }

// step divides the span into about n steps of whole seconds.
func (s Span) step(n time.Duration) time.Duration {
	return max(time.Second, (s.length() / n).Round(time.Second))
}

func duration(d time.Duration) string { return model.Duration(max(d, time.Millisecond)).String() }

func label(m model.Metric, name model.LabelName) string { return string(m[name]) }

// nodeOf names a node as the alerts join on it.
func nodeOf(m model.Metric) string { return label(m, model.InstanceLabel) }

func isSimulated(v model.Vector) bool {
	return slices.ContainsFunc(v, func(s *model.Sample) bool { return label(s.Metric, "simulated") == "true" })
}

// workloadOf names a workload as fleet job takes it.
func workloadOf(m model.Metric) string {
	switch {
	case m["pod"] != "":
		return "pod/" + label(m, "namespace") + "/" + label(m, "pod")
	case m["job_id"] != "":
		return "job/" + label(m, "job_id")
	default:
		return "user/" + cmp.Or(label(m, "user"), "unknown")
	}
}

// distinct returns one label's values, in order.
func distinct(v model.Vector, name func(model.Metric) string) []string {
	values := make([]string, len(v))
	for i, s := range v {
		values[i] = name(s.Metric)
	}
	slices.Sort(values)
	return slices.Compact(values)
}

// Abridge joins the first few of some names, and counts the rest.
func Abridge(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
