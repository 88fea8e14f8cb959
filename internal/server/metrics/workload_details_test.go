package metrics

import (
	"strings"
	"testing"
)

func TestDetailsThatWouldRepeatALabelAreRefused(t *testing.T) {
	for want, opts := range map[string]Options{
		"both be the label label_a_b": {Details: DetailOptions{PodLabels: []string{"a.b", "a/b"}}},
		"rdcd sets itself":            {Details: DetailOptions{Account: true}, Labels: map[string]string{"account": "x"}},
	} {
		if _, err := newPlan(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := newPlan(Options{Labels: map[string]string{"account": "x", "pod_uid": "y"}}); err != nil {
		t.Errorf("without the details, their names are free: %v", err)
	}
}
