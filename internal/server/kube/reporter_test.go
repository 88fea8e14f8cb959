package kube

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/source"
)

// cluster is a node's health and an API server with only our condition. The
// tests in e2e use a real API server; these are about time.
type cluster struct {
	mu      sync.Mutex
	status  health.Status
	hangs   bool
	calls   int
	patches int
	node    nodeConditions
}

func (c *cluster) RoundTrip(request *http.Request) (*http.Response, error) {
	var hangs bool
	c.with(func() {
		c.calls++
		hangs = c.hangs
	})
	if hangs {
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if request.Method == http.MethodPatch {
		c.patches++
		body, _ := io.ReadAll(request.Body)
		if err := json.Unmarshal(body, &c.node); err != nil {
			return nil, err
		}
	}
	reply := httptest.NewRecorder()
	err := json.NewEncoder(reply).Encode(c.node)
	return reply.Result(), err
}

func (c *cluster) with(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *cluster) report() *health.Report {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &health.Report{Time: time.Now(), Status: c.status}
}

// stay gives the node a status for a time, and returns its condition after that.
func (c *cluster) stay(status health.Status, d time.Duration) (ours condition) {
	c.with(func() { c.status = status })
	time.Sleep(d)
	synctest.Wait()
	c.with(func() {
		for _, found := range c.node.Status.Conditions {
			ours = found
		}
	})
	return ours
}

func startReporter(t *testing.T, c *cluster) *Reporter {
	client := &Client{server: "https://cluster.invalid", http: &http.Client{Transport: c, Timeout: requestTimeout}}
	r := NewReporter(client, Options{Node: "n7", Condition: true, Health: c.report, Log: zap.NewNop()})
	var running sync.WaitGroup
	running.Go(func() { r.run(t.Context(), func() {}) })
	t.Cleanup(running.Wait)
	return r
}

func TestTheConditionHasAHeartbeatAndOutlastsUnknownAndBriefRecoveries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{status: health.Unknown}
		startReporter(t, c)
		if got := c.stay(health.Unknown, time.Hour); c.patches != 0 {
			t.Fatalf("unknown gave %+v", got)
		}
		failed := c.stay(health.Fail, 2*time.Second)
		later := c.stay(health.Fail, time.Hour)
		if failed.Status != "True" || !later.Transition.Equal(failed.Transition) || time.Since(later.Heartbeat) > heartbeat+time.Second || c.patches != 61 {
			t.Fatalf("%+v became %+v in %d patches", failed, later, c.patches)
		}
		c.stay(health.Unknown, time.Hour)
		c.stay(health.Pass, recoveryTime/2)
		if got := c.stay(health.Unknown, time.Hour); got != later {
			t.Fatalf("%+v became %+v", later, got)
		}
		if got := c.stay(health.Warn, recoveryTime+time.Second); got.Status != "False" || !got.Transition.After(later.Transition) {
			t.Fatalf("after recovery: %+v", got)
		}
	})
}

func TestAHungAPIServerIsReportedAskedSeldomAndToldOnItsReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &cluster{status: health.Fail, hangs: true}
		r := startReporter(t, c)
		c.stay(health.Fail, time.Hour)
		if d := r.Describe(); d.State != source.InitFailed || !strings.Contains(d.Findings[0].Fix, "API server") || c.calls > 60 {
			t.Fatalf("after %d calls: %+v", c.calls, d)
		}
		c.with(func() { c.hangs = false })
		if got := c.stay(health.Fail, 2*heartbeat); got.Status != "True" || r.Describe().State != source.Ready {
			t.Fatalf("got %+v and %+v", got, r.Describe())
		}
	})
}

func TestANodeIsFitOnlyIfEveryGPUIsJudged(t *testing.T) {
	now := time.Now()
	for name, c := range map[string]struct {
		report        health.Report
		known, failed bool
	}{
		"a warning":              {health.Report{Time: now, Status: health.Warn, GPUs: []health.GPU{{Status: health.Warn}}}, true, false},
		"a warning and unknown":  {health.Report{Time: now, Status: health.Warn, GPUs: []health.GPU{{Status: health.Warn}, {Status: health.Unknown}}}, false, false},
		"a failure and unknown":  {health.Report{Time: now, Status: health.Fail, GPUs: []health.GPU{{Status: health.Fail}, {Status: health.Unknown}}}, true, true},
		"a GPU passed to a VM":   {health.Report{Time: now, GPUs: []health.GPU{{}, {Status: health.Unknown, Excused: true}}}, true, false},
		"a report that is stale": {health.Report{Time: now.Add(-time.Hour)}, false, false},
	} {
		if v := verdictOf(&c.report, now); v.known != c.known || v.failed != c.failed {
			t.Errorf("%s: got %+v", name, v)
		}
	}
}
