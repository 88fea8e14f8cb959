package kmsg

import (
	"strconv"
	"strings"
	"time"
)

// record is one line of /dev/kmsg: "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT".
type record struct {
	// fromKernel is false for what a program wrote to the log. The kernel never
	// lets such a record have facility 0.
	fromKernel bool
	sequence   uint64
	uptime     time.Duration
	text       string
}

const levelBits = 3

// parseRecord rejects the indented lines that follow a record with its properties.
func parseRecord(line string) (record, bool) {
	header, text, ok := strings.Cut(line, ";")
	fields := strings.SplitN(header, ",", 4)
	if !ok || len(fields) < 4 {
		return record{}, false
	}
	var n [3]uint64
	for i, bits := range [...]int{16, 63, 53} {
		var err error
		if n[i], err = strconv.ParseUint(fields[i], 10, bits); err != nil {
			return record{}, false
		}
	}
	return record{
		fromKernel: n[0]>>levelBits == 0,
		sequence:   n[1],
		uptime:     time.Duration(n[2]) * time.Microsecond,
		text:       strings.TrimSuffix(text, "\n"),
	}, true
}

func (r record) withText(text string) record {
	r.text = text
	return r
}

func (r record) withoutPrefixes() record {
	return r.withText(r.text[len(messagePrefixes.FindString(r.text)):])
}
