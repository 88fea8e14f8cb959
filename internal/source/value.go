package source

import (
	"math"
	"strconv"
)

// Kind says what a Value holds.
type Kind uint8

// The kinds of value.
const (
	KindAbsent Kind = iota
	KindInt
	KindFloat
	KindText
)

// Value is a number, a string, or the reason for the absence of both. The zero
// Value is absent and Pending. Values can be compared with ==.
type Value struct {
	text string
	bits uint64
	kind Kind
}

// Int returns an integer value.
func Int(n int64) Value { return Value{kind: KindInt, bits: uint64(n)} }

// Float returns a floating-point value. NaN and the infinities are no readings.
func Float(x float64) Value {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return Absent(Invalid, "not a finite number")
	}
	return Value{kind: KindFloat, bits: math.Float64bits(x)}
}

// Text returns a string value.
func Text(s string) Value { return Value{kind: KindText, text: s} }

// Absent returns the lack of a value. The detail, which may be empty, tells an
// operator more than the reason does.
func Absent(r Reason, detail string) Value { return Value{bits: uint64(r), text: detail} }

// FromParts is the inverse of Parts.
func FromParts(kind Kind, bits uint64, text string) Value {
	switch kind {
	case KindInt:
		return Int(int64(bits))
	case KindFloat:
		return Float(math.Float64frombits(bits))
	case KindText:
		return Text(text)
	default:
		return Absent(Reason(bits), text)
	}
}

// Parts takes a value apart for storage or transport.
func (v Value) Parts() (kind Kind, bits uint64, text string) { return v.kind, v.bits, v.text }

// Kind says what the value holds.
func (v Value) Kind() Kind { return v.kind }

// Present reports whether the value is a reading.
func (v Value) Present() bool { return v.kind != KindAbsent }

// Int returns the integer of a KindInt value.
func (v Value) Int() int64 { return int64(v.bits) }

// Number returns an integer or floating-point value as a float64.
func (v Value) Number() (float64, bool) {
	switch v.kind {
	case KindInt:
		return float64(v.Int()), true
	case KindFloat:
		return math.Float64frombits(v.bits), true
	default:
		return 0, false
	}
}

// Reason returns why an absent value is absent.
func (v Value) Reason() Reason { return Reason(v.bits) }

// Text returns the string of a KindText value, or the detail of an absent one.
func (v Value) Text() string { return v.text }

// String gives the reading, or the reason for its absence with the detail.
func (v Value) String() string {
	switch {
	case v.kind == KindInt:
		return strconv.FormatInt(v.Int(), 10)
	case v.kind == KindFloat:
		return strconv.FormatFloat(math.Float64frombits(v.bits), 'g', -1, 64)
	case v.kind == KindText:
		return v.text
	case v.text == "":
		return v.Reason().String()
	default:
		return v.Reason().String() + ": " + v.text
	}
}
