package grpcserver

import (
	"encoding/base64"
	"encoding/binary"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// A message holds up to maxReadings, and fewer if their texts are long, which
// keeps it well under the 4 MiB that clients accept by default.
const (
	maxReadings  = 4096
	maxTextBytes = 1 << 20
)

func pageSize(asked uint32) int {
	if asked == 0 {
		return maxReadings
	}
	return int(min(asked, maxReadings))
}

// takePage converts as many readings as fit in one message, and returns the rest.
func takePage(readings []telemetry.Reading, limit int) (page []*rdcdv1.Reading, rest []telemetry.Reading) {
	limit = min(limit, len(readings))
	page = make([]*rdcdv1.Reading, 0, limit)
	writer := newReadingWriter(limit)
	for textBytes := 0; len(page) < limit && textBytes < maxTextBytes; {
		r := &readings[len(page)]
		page = append(page, writer.write(r))
		textBytes += len(r.Value.Text())
	}
	return page, readings[len(page):]
}

// cursor is the first reading of a page. It names a pair, not a position, so
// that a device which comes or goes between two pages shifts nothing.
type cursor struct {
	Pair      source.Pair
	UnixMilli int64
}

var errPageGone = status.Error(codes.Aborted, "the page token names a device or field that the request no longer has; start again without it")

func pairOf(r telemetry.Reading) source.Pair {
	return source.Pair{Device: r.Device.Key, Field: r.Field.ID}
}

func token(pair source.Pair, at time.Time) string {
	packed, _ := binary.Append(nil, binary.BigEndian, cursor{pair, at.UnixMilli()}) // fails only for types without a size
	return base64.RawURLEncoding.EncodeToString(packed)
}

// parseToken returns nil for the first page.
func parseToken(token string) (*cursor, error) {
	if token == "" {
		return nil, nil
	}
	var c cursor
	packed, err := base64.RawURLEncoding.DecodeString(token)
	if err == nil {
		_, err = binary.Decode(packed, binary.BigEndian, &c)
	}
	if err != nil || len(packed) != binary.Size(c) {
		return nil, invalid("the page token is not one that this daemon gave")
	}
	return &c, nil
}

// from drops the items before a cursor.
func from[T any](items []T, c *cursor, pair func(T) source.Pair) ([]T, error) {
	if c == nil {
		return items, nil
	}
	for i, item := range items {
		if pair(item) == c.Pair {
			return items[i:], nil
		}
	}
	return nil, errPageGone
}
