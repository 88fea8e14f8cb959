package gpumetrics

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

// notDecoded matches the header, padding, and members about CPU cores, the
// neural processor, an APU's power split and second video engines.
var notDecoded = regexp.MustCompile(`^(structure_size|.*_revision|attr_count|padding1?|fan_pwm|time_filter_alphavalue|` +
	`.*(core|l3|cpu|ipu|skin|stapm|dram|vpeclk|clk1|maxfreq).*|average_temperature_.*|average_.*_current|` +
	`average_(gfx|apu|dgpu|sys)_power|throttle_residency_.*)$`)

// lookUp resolves a name such as "xcp_stats[3].vcn_busy".
func lookUp(t *testing.T, name string) (m Member, partition int, ok bool) {
	t.Helper()
	if block, rest, nested := strings.Cut(name, "]."); nested {
		partition, name = int(block[len(block)-1]-'0'), rest
	}
	if m, ok = memberNamed(name); !ok && !notDecoded.MatchString(name) {
		t.Errorf("%s is not decoded", name)
	}
	return m, partition, ok
}

func TestLayoutsEqualTheCompilers(t *testing.T) {
	text, err := os.ReadFile(testenv.Shared(t, "spec", "gpu-metrics-layouts.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	want := map[Revision]*layout{}
	for _, line := range strings.Split(strings.TrimSpace(string(text)), "\n")[1:] {
		var r Revision
		var name string
		var s Slot
		var width int
		if _, err := fmt.Sscanf(line, "%d.%d %s %d %d %d", &r.Format, &r.Content, &name, &s.Offset, &width, &s.Count); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		if name == "sizeof" {
			want[r] = &layout{size: width}
		} else if m, partition, ok := lookUp(t, name); ok && partition == 0 {
			s.Width = uint8(width)
			want[r].slots[m] = s
		} else if ok {
			want[r].slots[m].Stride = (s.Offset - want[r].slots[m].Offset) / uint16(partition)
		}
	}
	if len(want) != len(layouts) {
		t.Fatalf("%d layouts, want %d", len(layouts), len(want))
	}
	for r, w := range want {
		if r.Size() != w.size {
			t.Errorf("%s has %d bytes, want %d", r, r.Size(), w.size)
		}
		for m := range memberCount {
			if got := layouts[r].slots[m]; got != w.slots[m] {
				t.Errorf("%s %s lies at %+v, want %+v", r, m, got, w.slots[m])
			}
		}
	}
}

func TestEveryCapturedTableGivesItsRawNumbers(t *testing.T) {
	dir := testenv.Shared(t, "data", "gpu_metrics")
	captured, _ := filepath.Glob(filepath.Join(dir, "*.bin"))
	nested, _ := filepath.Glob(filepath.Join(dir, "*", "*.bin"))
	if len(captured) == 0 || len(nested) == 0 {
		t.Fatal("no tables in", dir)
	}
	for _, path := range append(captured, nested...) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, _ := os.ReadFile(path)
			table := decode(t, data)
			text, _ := os.ReadFile(strings.TrimSuffix(path, "bin") + "expected.json")
			var expected map[string]json.RawMessage
			if err := json.Unmarshal(text, &expected); err != nil {
				t.Fatal(err)
			}
			for name, numbers := range expected {
				m, partition, ok := lookUp(t, name)
				if !ok {
					continue
				}
				var got []string
				a := table.PartitionArray(m, partition)
				for i := range a.Len() {
					got = append(got, strconv.FormatUint(a.Raw(i), 10))
				}
				if want := regexp.MustCompile(`\d+`).FindAllString(string(numbers), -1); !slices.Equal(got, want) {
					t.Errorf("%s = %v, want %v", name, got, want)
				}
			}
		})
	}
}

func decode(t *testing.T, data []byte) *Table {
	t.Helper()
	table := new(Table)
	if decodeErr, ok := table.Decode(data); !ok {
		t.Fatal(decodeErr)
	}
	return table
}

func header(r Revision, declared, length int) []byte {
	data := make([]byte, length)
	copy(data, []byte{byte(declared), byte(declared >> 8), r.Format, r.Content})
	return data
}

func entry(id, kind, count uint64, values ...byte) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, count|id<<10|kind<<20), values...)
}

func selfDescribing(count byte, entries ...[]byte) []byte {
	body := slices.Concat(entries...)
	return slices.Concat(header(SelfDescribing, firstEntry+len(body), headerSize), []byte{count, 0, 0, 0}, body)
}

func TestALayoutIsNeverGuessed(t *testing.T) {
	for want, data := range map[string][]byte{
		"3 bytes are too few":                        {120, 0, 1},
		"revision 1.12 is unknown":                   header(Revision{1, 12}, 120, 120),
		"revision 1.3 declares 120 bytes, but has 9": header(Revision{1, 3}, 120, 9),
		"revision 1.3 cannot be 128 bytes":           header(Revision{1, 3}, 128, 128),
		"revision 1.9 cannot be 6 bytes":             header(SelfDescribing, 6, 100),
	} {
		table := decode(t, header(Revision{1, 3}, 120, 120))
		if decodeErr, ok := table.Decode(data); ok || !strings.Contains(decodeErr.Error(), want) {
			t.Errorf("got %v, %q; want %q", ok, decodeErr, want)
		}
		if table.Array(TempEdge).Len() != 0 {
			t.Errorf("%s: the previous table still shows", want)
		}
	}
}

func TestEntriesAreWalkedUntilOneCannotBeMeasured(t *testing.T) {
	first := entry(uint64(TempMem), 3, 3, 0xfb, 0xff, 0xff, 0xff, 0xff, 0x00) // s16: -5, filling, 255
	unknownID, power := entry(900, 0, 3, 1, 2, 3), entry(uint64(CurrentPower), 0, 1, 77)
	for name, c := range map[string]struct {
		data     []byte
		hasPower bool
	}{
		"unknown id":       {selfDescribing(3, first, unknownID, power), true},
		"count too high":   {selfDescribing(200, first, power), true},
		"count too low":    {selfDescribing(1, first, power), false},
		"unknown type":     {selfDescribing(3, first, entry(5, 8, 0), power), false},
		"values cut short": {selfDescribing(2, first, entry(uint64(CurrentPower), 4, 1, 77)), false},
	} {
		table := decode(t, c.data)
		if watts, ok := table.Array(CurrentPower).At(0); ok != c.hasPower || ok && watts != 77 {
			t.Errorf("%s: power is %d, %v", name, watts, ok)
		}
		a := table.Array(TempMem)
		if got := fmt.Sprint(a.At(0)) + fmt.Sprint(a.At(1)) + fmt.Sprint(a.At(2)) + fmt.Sprint(a.At(3)); got != "-5 true0 false255 true0 false" {
			t.Errorf("%s: temperatures are %s", name, got)
		}
	}
}

func FuzzDecodedMembersLieWithinTheData(f *testing.F) {
	for r, l := range layouts {
		f.Add(header(r, l.size, l.size))
	}
	f.Add(selfDescribing(2, entry(1, 2, 1, 57, 0), entry(33, 7, 1023)))
	f.Fuzz(func(t *testing.T, data []byte) {
		var table Table
		_, ok := table.Decode(slices.Clip(data))
		for m := range memberCount {
			for partition := -1; partition <= MaxPartitions; partition++ {
				a := table.PartitionArray(m, partition)
				if !ok && a.Len() > 0 {
					t.Fatalf("a refused table has %s", m)
				}
				if n, valid := a.At(a.Len() - 1); valid && n < 0 && !table.Slot(m).Signed {
					t.Fatalf("unsigned %s is %d", m, n)
				}
			}
		}
	})
}

// memberNamed returns the member that has a name in the kernel's structs.
func memberNamed(name string) (Member, bool) {
	i := slices.Index(memberNames[:], name)
	return Member(i), i >= 0
}
