package telemetry

import (
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/source"
)

func TestKeptTimesAreRightAcrossTheWrapOfTheirStamps(t *testing.T) {
	var r ring
	b := budget{limit: 1 << 20, rings: map[*ring]struct{}{}}
	keep := []retention{newRetention(MaxKeepAge, 0)}
	for hour := range 60 * 24 {
		r.add(time.Duration(hour)*time.Hour, source.Int(int64(-hour)), keep, &b)
		if oldest := max(0, hour-7*24); r.time(0) != time.Duration(oldest)*time.Hour || r.value(0) != source.Int(int64(-oldest)) {
			t.Fatalf("after %d hours the oldest sample is %v at %v", hour, r.value(0), r.time(0))
		}
	}
	if perSample := b.used / int64(r.count); perSample > 16 {
		t.Errorf("a kept sample takes %d bytes", perSample)
	}
}
