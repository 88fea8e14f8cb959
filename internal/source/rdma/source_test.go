package rdma

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

type testPort struct {
	t      *testing.T
	dir    string
	source *Source
}

func newTestPort(t *testing.T, driver string) *testPort {
	root := t.TempDir()
	p := &testPort{t: t, dir: filepath.Join(root, classDir, "nic0/ports/1"), source: New(root)}
	p.write("state", "4: ACTIVE")
	p.write("../../device/device", "0x1021")
	p.must(os.Symlink("../drivers/"+driver, filepath.Join(p.dir, "../../device/driver")))
	p.source.scan(t.Context())
	return p
}

func (p *testPort) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p *testPort) write(name, content string) {
	path := filepath.Join(p.dir, name)
	p.must(os.MkdirAll(filepath.Dir(path), 0o755))
	p.must(os.RemoveAll(path))
	p.must(os.WriteFile(path, []byte(content+"\n"), 0o644))
}

func (p *testPort) read(id field.ID) source.Value {
	samples, err := p.source.Read(p.t.Context(), []source.Pair{{Device: p.source.Describe().Devices[0].Key, Field: id}}, nil)
	p.must(err)
	return samples[0].Value
}

func TestEachDriversBytesComeFromItsOwnFiles(t *testing.T) {
	for driver, want := range map[string]int64{"mlx5_core": 4, "irdma": 4, "bnxt_en": 20, "efa": 20, "ionic": 700} {
		p := newTestPort(t, driver)
		p.write("counters/port_rcv_data", "1")
		p.write("hw_counters/rx_bytes", "20")
		p.write("hw_counters/rx_rdma_ucast_bytes", "300")
		p.write("hw_counters/rx_rdma_mcast_bytes", "400")
		if got := p.read(field.NICReceiveBytes); got != source.Int(want) {
			t.Errorf("%s: got %v, want %d", driver, got, want)
		}
	}
}

func TestWhatCannotBeTrueIsAbsent(t *testing.T) {
	p := newTestPort(t, "mlx5_core")
	for _, text := range []string{"N/A (no PMA)", "", "-1", "4294967295", "18446744073709551615", "9223372036854775807"} {
		p.write("counters/port_rcv_data", text)
		if got := p.read(field.NICReceiveBytes); got.Present() {
			t.Errorf("%q gives %v", text, got)
		}
	}
	p.write("rate", "2.5 Gb/sec (1X SDR)")
	if got := p.read(field.NICRate); got != source.Int(2500) {
		t.Errorf("the rate is %v", got)
	}
	p.write("state", "1: DOWN")
	if got := p.read(field.NICRate); got.Present() {
		t.Errorf("a link that is down has the rate %v", got)
	}
}

func TestACounterGoesOnPastAWrapAndNotPastAReset(t *testing.T) {
	p := newTestPort(t, "mlx5_core")
	for _, step := range []struct {
		text string
		want int64
	}{{"4294967290", 1<<32 - 6}, {"5", 1<<32 + 5}, {"9", 1<<32 + 9}, {"0", 0}} {
		p.write("hw_counters/out_of_sequence", step.text)
		if got := p.read(field.NICOutOfSequence); got != source.Int(step.want) {
			t.Errorf("%s gives %v, want %d", step.text, got, step.want)
		}
	}
}

func TestCountersThatFailAreLeftAloneForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newTestPort(t, "mlx5_core")
		p.write("counters/link_downed", "2")
		for i, id := range []field.ID{field.NICSymbolErrors, field.NICReceiveErrors, field.NICTransmitWait} {
			if got := p.read(field.NICLinkDowns); i == 0 && got != source.Int(2) {
				t.Errorf("before any failure: %v", got)
			}
			p.must(os.Mkdir(filepath.Join(p.dir, standardDir, standardCounters[id].files[0]), 0o755))
			p.read(id)
		}
		if got := p.read(field.NICLinkDowns); got != source.Int(2) {
			t.Errorf("single files that fail cost their neighbour: %v", got)
		}
		for _, id := range []field.ID{field.NICRelayErrors, field.NICRemoteErrors, field.NICLinkRecoveries} {
			p.must(os.Mkdir(filepath.Join(p.dir, standardDir, standardCounters[id].files[0]), 0o755))
			p.read(id)
		}
		if p.read(field.NICLinkDowns).Present() || !p.read(field.NICState).Present() || len(p.source.Describe().Findings) != 1 {
			t.Errorf("after three failures in a row: %v", p.source.Describe().Findings)
		}
		time.Sleep(minBackoff)
		if got := p.read(field.NICLinkDowns); got != source.Int(2) {
			t.Errorf("after the backoff: %v", got)
		}
	})
}

func FuzzStateAndRate(f *testing.F) {
	f.Add("4: ACTIVE")
	f.Add("NaN Gb/sec (4X NDR)")
	f.Fuzz(func(t *testing.T, text string) {
		if v := parseRate(source.Text(text)); v.Present() && v.Int() <= 0 {
			t.Errorf("the rate is %v", v)
		}
		if v := parseState(source.Text(text)); v.Present() && v.Int() > 15 {
			t.Errorf("the state is %v", v)
		}
	})
}
