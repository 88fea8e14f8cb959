// Package web serves the live page: one self-contained document with each GPU's
// charts, health and workloads. The same address with a query gives the report
// of an incident or a job. Only that of an ended job needs more than memory.
package web

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // the page's three files
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/diag"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
	"github.com/rdcd/rdcd/internal/topology"
	"github.com/rdcd/rdcd/internal/workload"
)

const (
	shortestInterval = time.Second
	// cacheTime is how long a rendered page is reused, so that many viewers cost no more than one.
	cacheTime = 500 * time.Millisecond
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

// The template and the policy are made at the first request, so they cost nothing until someone looks.
var (
	document = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{
			"style":  func() template.CSS { return template.CSS(style) },
			"script": func() template.JS { return template.JS(script) },
		}).Parse(markup))
	})
	contentPolicy = sync.OnceValue(func() string {
		return "default-src 'none'; style-src " + digest(style) + "; script-src " + digest(script) +
			"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
	})
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Options are what the page shows.
type Options struct {
	Engine    *telemetry.Engine
	Health    func() *health.Report
	Workloads func() []workload.Use
	Incidents func() []*health.Incident
	Job       func(id string) (job.Job, error)
	NICs      func() []topology.NIC
	LastTest  func(*device.Slot) (diag.Result, bool)
	// Findings are the daemon's own, which follow the engine's.
	Findings func() []source.Finding
	Version  string
	Demo     bool
}

// Page is the handler of the live page. Its methods are safe for concurrent use.
type Page struct {
	opts    Options
	started time.Time

	mu       sync.Mutex
	node     string
	interval time.Duration
	watch    *telemetry.Watch
	drawn    time.Time
	body     []byte
}

// New starts to watch what the page of a node draws.
func New(opts Options, node string, interval time.Duration) (*Page, error) {
	p := &Page{opts: opts, started: time.Now()}
	return p, p.configure(node, interval)
}

func (p *Page) configure(node string, interval time.Duration) error {
	commit, _, err := p.Prepare(node, interval)
	if err == nil {
		commit()
	}
	return err
}

// Prepare does all that can fail in a change of the node's name and of how often the
// charts are sampled. The caller must then call either commit or discard. The charts
// keep their history.
func (p *Page) Prepare(node string, interval time.Duration) (commit, discard func(), _ error) {
	interval = max(interval, shortestInterval)
	watch, err := p.opts.Engine.Watch(telemetry.Spec{Fields: watchedFields, Interval: interval, Relaxed: true, KeepAge: span})
	if err != nil {
		return nil, nil, fmt.Errorf("watching the page's fields: %w", err)
	}
	commit = func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.watch != nil {
			p.watch.Close()
		}
		p.node = node
		p.interval = interval
		p.watch = watch
		p.body = nil
	}
	return commit, watch.Close, nil
}

func (p *Page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, status, err := p.answer(r.URL.Query())
	if err != nil {
		http.Error(w, "the page cannot be drawn: "+err.Error(), http.StatusInternalServerError)
		return
	}
	h := w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Content-Security-Policy", contentPolicy())
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(body) // the viewer may have left
}

// answer gives the document that a query asks for, and its HTTP status.
func (p *Page) answer(query url.Values) (body []byte, status int, err error) {
	var r *report
	switch {
	case query.Has("incident"):
		r = p.incidentReport(query.Get("incident"))
	case query.Has("job"):
		r = p.jobReport(query.Get("job"))
	default:
		body, err = p.draw()
		return body, http.StatusOK, err
	}
	p.mu.Lock()
	v := p.header(time.Now())
	p.mu.Unlock()
	v.Report = r
	v.Axis = r.axis
	body, err = render(v)
	if r.missing {
		return body, http.StatusNotFound, err
	}
	return body, http.StatusOK, err
}

func render(v *view) ([]byte, error) {
	var b bytes.Buffer
	err := document().Execute(&b, v)
	return b.Bytes(), err
}

// draw gives the node's page.
func (p *Page) draw() ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.body != nil && time.Since(p.drawn) < cacheTime {
		return p.body, nil
	}
	body, err := render(p.view())
	if err != nil {
		return nil, err
	}
	p.body = body
	p.drawn = time.Now()
	return p.body, nil
}
