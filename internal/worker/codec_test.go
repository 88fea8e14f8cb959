package worker

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

var everyKind = []source.Sample{
	{Pair: source.Pair{Device: device.Key{PCI: device.Address{Domain: 1 << 20, Bus: 255, Device: 31, Function: 7}, Partition: 5}, Field: 1_000_001}, Value: source.Int(-3)},
	{Pair: pairs(1)[0], Value: source.Float(0.1), Time: time.Unix(1_800_000_000, 123), Late: true},
	{Pair: pairs(2)[0], Value: source.Text("µ")},
	{Pair: pairs(3)[0], Value: source.Absent(source.Denied, "why")},
}

func TestSamplesSurviveThePipeAndDecodeWithoutAllocation(t *testing.T) {
	var d replyDecoder
	reply := appendReply(nil, everyKind, errors.New("partly"))
	got, message, err := d.decode(nil, reply)
	if err != nil || message != "partly" || !slices.EqualFunc(got, everyKind, func(a, b source.Sample) bool {
		return a.Pair == b.Pair && a.Value == b.Value && a.Time.Equal(b.Time) && a.Late == b.Late
	}) {
		t.Errorf("got %v, %q, %v", got, message, err)
	}
	if n := testing.AllocsPerRun(10, func() { got, _, _ = d.decode(got[:0], reply) }); n != 0 {
		t.Errorf("decoding allocates %v times", n)
	}
}

func TestAReplyIsCutToFitItsFrame(t *testing.T) {
	long := source.Sample{Value: source.Text(strings.Repeat("x", 2*maxText))}
	reply := appendReply(nil, slices.Repeat([]source.Sample{long}, 20_000), nil)
	got, message, err := new(replyDecoder).decode(nil, reply)
	if err != nil || len(reply) > maxPayload || len(got) < 15_000 || !strings.Contains(message, "16 MiB") {
		t.Errorf("%d samples in %d bytes, %q, %v", len(got), len(reply), message, err)
	}
}

func TestAnOversizedFrameIsRefusedUnread(t *testing.T) {
	frames := frameReader{r: bytes.NewReader([]byte{byte(frameReply), 255, 255, 255, 255})}
	_, _ = frames.next()
	if _, err := frames.payload(nil); !errors.Is(err, errMalformed) {
		t.Errorf("got %v", err)
	}
}

func FuzzAReplyDecodesWholeOrNotAtAll(f *testing.F) {
	whole := appendReply(nil, everyKind, nil)
	f.Add(whole)
	f.Add(whole[:len(whole)-1])
	f.Add([]byte{1, 0, 0xff})
	f.Fuzz(func(t *testing.T, reply []byte) {
		samples, message, err := new(replyDecoder).decode(nil, reply)
		if (err != nil && len(samples) > 0) || len(samples) > len(reply)/sampleHead || !utf8.ValidString(message) {
			t.Fatalf("%d samples, %q, %v", len(samples), message, err)
		}
		for _, s := range samples {
			if !utf8.ValidString(s.Value.String()) {
				t.Errorf("the value %q is not text", s.Value)
			}
		}
	})
}
