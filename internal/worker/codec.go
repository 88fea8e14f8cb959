package worker

import (
	"encoding/binary"
	"errors"
	"strings"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// All numbers are little-endian:
//
//	pair    domain u32, bus u8, device u8, function u8, port u8, partition i32, field u32
//	text    length u16, bytes
//	sample  pair, kind u8, bits u64, Unix nanoseconds i64 (0 for none), text
//	        the kind's top bit is Late
//	reply   the error as a text (empty for none), samples to the end
const (
	pairSize   = 16
	sampleHead = pairSize + 17

	lateBit = 0x80

	maxText         = 1024
	maxPairsPerCall = 8192
	maxKnownTexts   = 4096
)

var le = binary.LittleEndian

func appendPair(b []byte, p source.Pair) []byte {
	pci := p.Device.PCI
	b = le.AppendUint32(b, pci.Domain)
	b = append(b, pci.Bus, pci.Device, pci.Function, p.Device.Port)
	b = le.AppendUint32(b, uint32(p.Device.Partition))
	return le.AppendUint32(b, uint32(p.Field))
}

func pairAt(b []byte) source.Pair {
	pci := device.Address{Domain: le.Uint32(b), Bus: b[4], Device: b[5], Function: b[6]}
	return source.Pair{
		Device: device.Key{PCI: pci, Port: b[7], Partition: int32(le.Uint32(b[8:]))},
		Field:  field.ID(le.Uint32(b[12:])),
	}
}

func decodePairs(dst []source.Pair, b []byte) ([]source.Pair, error) {
	if len(b)%pairSize != 0 {
		return dst, errMalformed
	}
	for ; len(b) > 0; b = b[pairSize:] {
		dst = append(dst, pairAt(b))
	}
	return dst, nil
}

func appendText(b []byte, s string) []byte {
	s = s[:min(len(s), maxText)]
	return append(le.AppendUint16(b, uint16(len(s))), s...)
}

// appendReply encodes the outcome of a call. Samples past the frame's limit are
// left out, and the error says so.
func appendReply(b []byte, samples []source.Sample, failure error) []byte {
	room := maxPayload - 2 - maxText
	for i, s := range samples {
		room -= sampleHead + 2 + min(len(s.Value.Text()), maxText)
		if room < 0 {
			samples = samples[:i]
			failure = errors.New("the source returned more than 16 MiB of samples")
			break
		}
	}
	var message string
	if failure != nil {
		message = failure.Error()
	}
	b = appendText(b, message)
	for _, s := range samples {
		kind, bits, text := s.Value.Parts()
		var nanos int64
		if !s.Time.IsZero() {
			nanos = s.Time.UnixNano()
		}
		if s.Late {
			kind |= lateBit
		}
		b = append(appendPair(b, s.Pair), byte(kind))
		b = le.AppendUint64(b, bits)
		b = le.AppendUint64(b, uint64(nanos))
		b = appendText(b, text)
	}
	return b
}

// replyDecoder remembers the texts that it has seen. Nearly all are constants
// or reasons that recur in every read, so decoding allocates nothing.
type replyDecoder struct {
	known map[string]string
}

// decode appends a reply's samples to dst, and returns the source's own error
// message beside them. A malformed reply yields no samples.
func (d *replyDecoder) decode(dst []source.Sample, b []byte) (_ []source.Sample, message string, err error) {
	start := len(dst)
	now := time.Now()
	message, b, ok := d.text(b)
	for ok && len(b) > 0 {
		var s source.Sample
		if s, b, ok = d.sample(b, now); ok {
			dst = append(dst, s)
		}
	}
	if !ok {
		return dst[:start], "", errMalformed
	}
	return dst, message, nil
}

func (d *replyDecoder) sample(b []byte, now time.Time) (s source.Sample, rest []byte, ok bool) {
	if len(b) < sampleHead || source.Kind(b[pairSize]&^lateBit) > source.KindText {
		return s, nil, false
	}
	text, rest, ok := d.text(b[sampleHead:])
	s.Pair = pairAt(b)
	s.Late = b[pairSize]&lateBit != 0
	s.Value = source.FromParts(source.Kind(b[pairSize]&^lateBit), le.Uint64(b[pairSize+1:]), text)
	if nanos := int64(le.Uint64(b[pairSize+9:])); nanos != 0 {
		// Going by way of now gives the time a monotonic reading.
		s.Time = now.Add(time.Unix(0, nanos).Sub(now))
	}
	return s, rest, ok
}

func (d *replyDecoder) text(b []byte) (s string, rest []byte, ok bool) {
	if len(b) < 2 {
		return "", nil, false
	}
	size, b := int(le.Uint16(b)), b[2:]
	if size > min(len(b), maxText) {
		return "", nil, false
	}
	if size == 0 {
		return "", b, true
	}
	if s, ok = d.known[string(b[:size])]; !ok {
		if d.known == nil || len(d.known) >= maxKnownTexts {
			d.known = map[string]string{}
		}
		raw := string(b[:size])
		s = strings.ToValidUTF8(raw, "\uFFFD")
		d.known[raw] = s
	}
	return s, b[size:], true
}
