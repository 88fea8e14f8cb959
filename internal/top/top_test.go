package top

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/field"
)

func reading(id field.ID, second, value int64) *rdcdv1.Reading {
	return &rdcdv1.Reading{
		FieldId: uint32(id), Time: timestamppb.New(time.Unix(1000+second, 0)), Value: &rdcdv1.Reading_IntValue{IntValue: value},
	}
}

func TestASparklineTellsZeroFromNoSample(t *testing.T) {
	h := history{samples: map[pair]map[int64]float64{}}
	h.add([]*rdcdv1.Reading{reading(field.Utilization, 0, 0), reading(field.Utilization, 2, 50), reading(field.Utilization, 6, 100)})
	for _, want := range [][]string{{" ▁▄ ▇"}, {"    ▅", " ▁▇ █"}} {
		if got := h.sparkline(pairOf(nil, field.Utilization), 1, 5, len(want)); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestARateNeedsTwoReadingsThatDoNotFall(t *testing.T) {
	var c counter
	for _, s := range []struct {
		second, bytes int64
		want          string
	}{{0, 5e9, "-"}, {10, 255e9, "200"}, {10, 255e9, "200"}, {20, 0, "-"}, {30, 0, "0"}} {
		c = c.next(reading(field.NICReceiveBytes, s.second, s.bytes))
		if got := c.gigabits(); got != s.want {
			t.Errorf("at %d s: got %s, want %s", s.second, got, s.want)
		}
	}
}

func TestAWorkloadHasItsShareOfEachGPU(t *testing.T) {
	use := func(gpu uint32, share float64, method string) *rdcdv1.Use {
		return &rdcdv1.Use{
			Device: &rdcdv1.DeviceId{Gpu: &gpu}, Workload: &rdcdv1.Workload{JobId: "7"}, Utilization: &share, UtilizationMethod: method,
			Processes: []*rdcdv1.Process{{MemoryBytes: new(uint64(1 << 30))}},
		}
	}
	m := newModel(&snapshot{uses: []*rdcdv1.Use{use(0, 0.91, "measured"), use(2, 0.4, "estimated")}})
	if got, want := m.workloadLines(80)[1].encode(false), "job 7   2.0G  0:91%  2:~40%"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnyTextFitsItsWidthAndControlsNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", " ", "語", "\x1b[2J", "\n", "é", "\u009b"}
	for range 2000 {
		var l line
		for range random.IntN(8) {
			l = join(l, text(red, strings.Repeat(pieces[random.IntN(len(pieces))], random.IntN(4))))
		}
		width := random.IntN(20)
		if got := l.fit(width); got.width() != width || strings.ContainsAny(got.encode(false), "\x1b\n\u009b") {
			t.Fatalf("%q in %d columns is %q", l, width, got)
		}
	}
}

func TestKeysThatArriveTogetherAreEachRead(t *testing.T) {
	for input, want := range map[string][]key{"\x1b[B\x1b[Bxq": {keyDown, keyDown, keyQuit}, "\x1bOQ": nil, "\x1b": nil} {
		if got := parseKeys(input); !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", input, got, want)
		}
	}
}
