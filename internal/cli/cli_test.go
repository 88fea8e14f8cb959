package cli

import (
	"encoding/csv"
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func reading(gpu uint32, change func(*rdcdv1.Reading)) *rdcdv1.Reading {
	r := &rdcdv1.Reading{
		Device: &rdcdv1.DeviceId{Gpu: &gpu, Pci: "0000:0c:00.0"}, FieldId: 300, FieldName: "RDC_FI_POWER_USAGE", Unit: "µW",
		Time: timestamppb.New(noon), Value: &rdcdv1.Reading_IntValue{IntValue: 36000000},
	}
	if change != nil {
		change(r)
	}
	return r
}

func absentOnPartition(r *rdcdv1.Reading) {
	r.Device.Partition = new(uint32(0))
	r.Value = &rdcdv1.Reading_Absent{Absent: &rdcdv1.Absence{Reason: rdcdv1.AbsenceReason_ABSENCE_REASON_UNSUPPORTED, Detail: "why"}}
}

func printed(t *testing.T, f format, rounds ...snapshot) string {
	t.Helper()
	var out strings.Builder
	show := newPrinter(f, &out, true)
	for _, s := range rounds {
		if err := show(s); err != nil {
			t.Fatal(err)
		}
	}
	return out.String()
}

func TestJSONLinesHaveTheirPromisedSpelling(t *testing.T) {
	got := printed(t, formatJSON, snapshot{readings: []*rdcdv1.Reading{
		reading(0, nil),
		reading(0, absentOnPartition),
		reading(1, func(r *rdcdv1.Reading) { r.Value = &rdcdv1.Reading_IntValue{IntValue: math.MaxInt64} }),
		reading(2, func(r *rdcdv1.Reading) { r.Value = &rdcdv1.Reading_IntValue{} }),
	}}, snapshot{simulated: true, readings: []*rdcdv1.Reading{
		reading(3, func(r *rdcdv1.Reading) { r.Value = &rdcdv1.Reading_FloatValue{FloatValue: 0.25} }),
	}})
	const want = `{"gpu":0,"pci":"0000:0c:00.0","field":"RDC_FI_POWER_USAGE","id":300,"value":36000000,"unit":"µW","time":"2026-01-02T12:00:00.000Z"}
{"gpu":0,"pci":"0000:0c:00.0","partition":0,"field":"RDC_FI_POWER_USAGE","id":300,"reason":"not supported: why","unit":"µW","time":"2026-01-02T12:00:00.000Z"}
{"gpu":1,"pci":"0000:0c:00.0","field":"RDC_FI_POWER_USAGE","id":300,"value":9223372036854775807,"unit":"µW","time":"2026-01-02T12:00:00.000Z"}
{"gpu":2,"pci":"0000:0c:00.0","field":"RDC_FI_POWER_USAGE","id":300,"value":0,"unit":"µW","time":"2026-01-02T12:00:00.000Z"}
{"gpu":3,"pci":"0000:0c:00.0","field":"RDC_FI_POWER_USAGE","id":300,"value":0.25,"unit":"µW","time":"2026-01-02T12:00:00.000Z","simulated":true}
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestCSVHasOneHeaderAndKeepsNumbersNumbers(t *testing.T) {
	negative := reading(1, func(r *rdcdv1.Reading) { r.Value = &rdcdv1.Reading_IntValue{IntValue: -5} })
	got := printed(t, formatCSV, snapshot{readings: []*rdcdv1.Reading{reading(0, absentOnPartition)}}, snapshot{readings: []*rdcdv1.Reading{negative}})
	const want = `time,gpu,pci,partition,field,id,value,unit,reason,simulated
2026-01-02T12:00:00.000Z,0,0000:0c:00.0,0,RDC_FI_POWER_USAGE,300,,µW,not supported: why,false
2026-01-02T12:00:00.000Z,1,0000:0c:00.0,,RDC_FI_POWER_USAGE,300,-5,µW,,false
`
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestTheTableLabelsTheDemoAndExplainsItsDashes(t *testing.T) {
	got := printed(t, formatTable, snapshot{noon, true, []*rdcdv1.Reading{reading(0, nil), reading(0, absentOnPartition)}})
	want := simulatedNotice + "\n" + localTime(noon) + "\nGPU  POWER_USAGE\n0    36.0 W\n0.0  -\n- POWER_USAGE on 0.0: not supported: why\n"
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func FuzzDeviceTextStaysText(f *testing.F) {
	for _, text := range []string{"=1+1", " @SUM(1)", "\x1b[2Jgone", "a\tb\r\nc", "\u009b31m\u202e", `"a,b"`, "\U000e0001", ""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "?")
		s := snapshot{readings: []*rdcdv1.Reading{reading(0, func(r *rdcdv1.Reading) { r.Value = &rdcdv1.Reading_TextValue{TextValue: text} })}}
		for f, lines := range map[format]int{formatJSON: 1, formatCSV: 2, formatTable: 3} {
			out := printed(t, f, s)
			if strings.Count(out, "\n") != lines || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
				t.Errorf("%s: %q", f, out)
			}
		}
		var decoded struct{ Value *string }
		if err := json.Unmarshal([]byte(printed(t, formatJSON, s)), &decoded); err != nil || decoded.Value == nil || *decoded.Value != text {
			t.Errorf("JSON gave back %v, %v", decoded.Value, err)
		}
		records, err := csv.NewReader(strings.NewReader(printed(t, formatCSV, s))).ReadAll()
		if err != nil || strings.IndexAny(strings.TrimSpace(records[1][6]), "=+-@") == 0 {
			t.Errorf("CSV gave back %q, %v", records, err)
		}
	})
}
