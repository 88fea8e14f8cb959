package module

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// decode takes a value as the module gave it. Past its type's end, the union holds garbage.
func decode(v *gpuFieldValue) source.Value {
	if v.Status != statusOK {
		return absentFor(v.Status)
	}
	bits := binary.NativeEndian.Uint64(v.Value[:])
	switch v.Type {
	case typeInteger:
		return source.Int(int64(bits))
	case typeDouble:
		return source.Float(math.Float64frombits(bits))
	case typeString, typeBlob:
		if text, _, ended := bytes.Cut(v.Value[:], []byte{0}); ended {
			return source.Text(string(text))
		}
		return invalid("a string with no end")
	default:
		return invalid("a value of no known type")
	}
}

func absentFor(s status) source.Value {
	reason := source.Failed
	switch s {
	case statusNotSupported:
		reason = source.Unsupported
	case statusPermission:
		reason = source.Denied
	}
	return source.Absent(reason, "the module answered "+s.String())
}

func invalid(what string) source.Value {
	return source.Absent(source.Invalid, "the module gave "+what)
}

// convert brings a decoded value to the catalogue's type and unit, unless it cannot be true.
func (c counter) convert(v source.Value) source.Value {
	x, numeric := v.Number()
	switch {
	case !v.Present():
		return v
	case c.Type == field.Text && numeric:
		return invalid("a number for a text field")
	case c.Type == field.Text && v.Text() == "":
		return invalid("an empty string")
	case c.Type == field.Text:
		return v
	case !numeric:
		return invalid("text for a numeric field")
	case slices.Contains(c.errorValues, x):
		return source.Absent(source.Failed, "the module gave its error code in place of a value")
	case x < 0 && (c.Kind == field.Counter || architecturesOf(c.ID) != nil):
		return invalid("a negative count")
	case v.Kind() == source.KindInt && c.isSentinel(v.Int()):
		return invalid("a placeholder for no reading")
	case c.Type == field.Float:
		return source.Float(x * c.scale)
	case v.Kind() == source.KindInt:
		return v
	case math.Abs(x) >= math.MaxInt64:
		return invalid("a number out of range")
	default:
		return source.Int(int64(math.Round(x)))
	}
}

// isSentinel knows the all-ones values by which AMD's libraries mean "none". A
// counter does pass through the narrow ones.
func (c counter) isSentinel(n int64) bool {
	return n == -1 || n == math.MaxInt64 || (n == math.MaxUint32 && c.Kind != field.Counter)
}
