package module

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/module/moduletest"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/testenv"
)

func TestLayoutsAreThoseOfTheCCompiler(t *testing.T) {
	var (
		f gpuField
		v gpuFieldValue
		k kfdInfo
	)
	program := []byte("#include <stddef.h>\n#include \"abi.h\"\n")
	const value = "offsetof(rdc_gpu_field_value_t, "
	for expression, ours := range map[string]uintptr{
		"sizeof(rdc_gpu_field_t)":              unsafe.Sizeof(f),
		"offsetof(rdc_gpu_field_t, gpu_index)": unsafe.Offsetof(f.GPU),
		"offsetof(rdc_gpu_field_t, field_id)":  unsafe.Offsetof(f.Field),
		"sizeof(rdc_gpu_field_value_t)":        unsafe.Sizeof(v),
		"_Alignof(rdc_gpu_field_value_t)":      unsafe.Alignof(v),
		value + "gpu_index)":                   unsafe.Offsetof(v.GPU),
		value + "field_value.field_id)":        unsafe.Offsetof(v.Field),
		value + "field_value.status)":          unsafe.Offsetof(v.Status),
		value + "field_value.ts)":              unsafe.Offsetof(v.Time),
		value + "field_value.type)":            unsafe.Offsetof(v.Type),
		value + "field_value.value)":           unsafe.Offsetof(v.Value),
		"sizeof(rdc_status_t)":                 unsafe.Sizeof(statusOK),
		"MAX_NUM_FIELDS":                       maxQueried,
		"offsetof(amdsmi_kfd_info_t, kfd_id)":  unsafe.Offsetof(k.GPUID),
		"offsetof(amdsmi_kfd_info_t, node_id)": unsafe.Offsetof(k.Node),
	} {
		program = fmt.Appendf(program, "_Static_assert(%s == %d, %q);\n", expression, ours, expression)
	}
	program = fmt.Appendf(program, "_Static_assert(sizeof(amdsmi_kfd_info_t) <= %d, \"room\");\n", unsafe.Sizeof(k))
	file := filepath.Join(moduletest.Sources(t), "layout.c")
	if err := os.WriteFile(file, program, 0o644); err != nil {
		t.Fatal(err)
	}
	testenv.Run(t, "cc", "-fsyntax-only", file)
}

func TestArchitecturesAreThoseOfAMDsCounterDefinitions(t *testing.T) {
	table, err := os.ReadFile(testenv.Shared(t, "spec", "fields.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(table)) {
		row := strings.Split(line, "\t")
		if id, err := strconv.Atoi(row[0]); err == nil && row[7] == "rocp" {
			// A family's name, such as gfx11, is that of no GPU.
			want := slices.DeleteFunc(strings.Split(row[9], ","), func(name string) bool { return len(name) < len("gfx900") })
			slices.Sort(want)
			if got := slices.Sorted(slices.Values(architecturesOf(field.ID(id)))); !slices.Equal(got, want) {
				t.Errorf("field %d is on %v, want %v", id, got, want)
			}
			checked++
		}
	}
	if checked != 55 {
		t.Errorf("checked %d fields", checked)
	}
}

func TestReleaseCandidatesHaveTheKFDIDAt855(t *testing.T) {
	none := func(string) uint32 { return 0 }
	if got := rocm70.counters(none, []uint32{818, 854, 855}, automatic)[field.ProfilerKFDID].moduleID; got != 855 {
		t.Errorf("got %d", got)
	}
}

func FuzzAValueHasItsFieldsTypeOrIsAbsent(f *testing.F) {
	f.Add(uint16(0), uint32(typeDouble), binary.NativeEndian.AppendUint64(nil, math.Float64bits(1e300)))
	f.Add(uint16(1), uint32(typeString), []byte("name"))
	f.Add(uint16(9), uint32(typeInteger), binary.NativeEndian.AppendUint64(nil, math.MaxUint64))
	kinds := map[field.Type]source.Kind{field.Int: source.KindInt, field.Float: source.KindFloat, field.Text: source.KindText}
	f.Fuzz(func(t *testing.T, n uint16, typ uint32, union []byte) {
		raw := gpuFieldValue{Type: valueType(typ)}
		copy(raw.Value[:], union)
		c := otherModule.counter(field.All()[int(n)%len(field.All())], 1, automatic)
		v := c.convert(decode(&raw))
		if (v.Present() && v.Kind() != kinds[c.Type]) || (!v.Present() && v.Text() == "") {
			t.Errorf("%s became %#v", c.Name, v)
		}
	})
}
