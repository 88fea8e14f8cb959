package kube

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/tick"
)

// Name is the reporter's name in `rdcd status`.
const Name = "kubernetes"

const (
	// heartbeat is how often an unchanged verdict is sent, and the longest back-off.
	heartbeat  = time.Minute
	minBackoff = 2 * time.Second
	// recoveryTime is how long the node must be fit before the cluster is told so. A
	// daemon that has just started may not have found a standing fault yet.
	recoveryTime = 10 * time.Second
)

// Options say what a Reporter keeps current, and on which node.
type Options struct {
	Node             string
	Condition, Taint bool
	Health           func() *health.Report
	Log              *zap.Logger
}

// Reporter keeps a node's condition and taint in line with its health. What it has
// set is read from the node each time, so a restart loses nothing, and it leaves
// both in place when it stops. Nothing else in the daemon waits for it.
type Reporter struct {
	client      *Client
	opts        Options
	description atomic.Pointer[source.Description]
}

// NewReporter returns a reporter, which works once the engine runs it.
func NewReporter(client *Client, opts Options) *Reporter {
	r := &Reporter{client: client, opts: opts}
	r.description.Store(&source.Description{Name: Name, Detail: "waiting for the API server"})
	return r
}

// Describe implements source.Component.
func (r *Reporter) Describe() source.Description { return *r.description.Load() }

// Capabilities implements source.Component.
func (r *Reporter) Capabilities() source.Capabilities { return source.Capabilities{Run: r.run} }

func (r *Reporter) run(ctx context.Context, changed func()) {
	var (
		last    verdict
		due     time.Time
		backoff = minBackoff
		unfit   = time.Now() // when the node was last failed or unknown
	)
	for now := range tick.Every(ctx, time.Second) {
		v := verdictOf(r.opts.Health(), now)
		if !v.known || v.failed {
			unfit = now
		} else if now.Sub(unfit) < recoveryTime {
			v = verdict{}
		}
		isNew := v.known && v != last
		if !isNew && now.Before(due) {
			continue
		}
		last = v
		err := r.sync(ctx, v)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			due = now.Add(heartbeat)
			backoff = minBackoff
		} else {
			due = time.Now().Add(backoff)
			backoff = min(2*backoff, heartbeat)
		}
		r.setResult(err)
		changed()
	}
}

// sync tries both, since one may be permitted without the other.
func (r *Reporter) sync(ctx context.Context, v verdict) error {
	var taintErr, conditionErr error
	if r.opts.Taint {
		taintErr = r.syncTaint(ctx, v)
	}
	if r.opts.Condition {
		conditionErr = r.syncCondition(ctx, v)
	}
	return cmp.Or(taintErr, conditionErr)
}

// setResult describes the last attempt, and logs a change between success and failure.
func (r *Reporter) setResult(err error) {
	var kept []string
	if r.opts.Condition {
		kept = append(kept, "the condition "+conditionType)
	}
	if r.opts.Taint {
		kept = append(kept, "the taint "+taintKey)
	}
	subject := strings.Join(kept, " and ") + " of node " + r.opts.Node
	d := source.Description{Name: Name, State: source.Ready, Detail: "keeps " + subject}
	level := zap.InfoLevel
	if err != nil {
		level = zap.WarnLevel
		d.State = source.InitFailed
		d.Detail = "cannot update " + subject
		d.Findings = []source.Finding{{
			Severity: source.Warning, Code: "kubernetes_not_updated",
			Text: "Kubernetes does not hear of this node's health: " + err.Error(), Fix: fixFor(err),
		}}
	}
	if old := r.description.Swap(&d); old.State != d.State {
		r.opts.Log.Log(level, d.Detail, zap.String("source", Name), zap.Error(err))
	}
}

func fixFor(err error) string {
	switch statusCode(err) {
	case http.StatusUnauthorized:
		return "give rdcd a valid token of its service account"
	case http.StatusForbidden:
		return "grant get and patch: on nodes for the taint, and on nodes/status for the condition"
	case http.StatusNotFound:
		return "set node-name to this node's name in the cluster"
	default:
		return "check the API server and the network to it; rdcd keeps trying"
	}
}
