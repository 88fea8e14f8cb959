package kmsg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/tick"
)

// follower reads the log record by record, and keeps its place when the log is reopened.
type follower struct {
	*Source
	changed func()
	matcher *matcher
	// past is true until the records that were there at the start have been read.
	past bool
	// next is the sequence number to expect, and resume the first one
	// that was not handled before the log was reopened.
	next, resume uint64
	lost         uint64
	lostAt       time.Time
	partialLine  []byte
}

func (f *follower) follow(ctx context.Context, path string) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	f.resume = f.next
	f.partialLine = nil
	buffer := make([]byte, maxRecord)
	for range tick.Every(ctx, pollInterval) {
		if err := f.drain(ctx, fd, buffer); err != nil {
			return err
		}
		f.past = false
		if f.lost == 0 {
			f.setState(source.Ready, "")
		} else {
			f.setState(source.Ready, fmt.Sprintf("the kernel overwrote %d records before they were read; log_buf_len makes its buffer larger", f.lost))
		}
	}
	return nil
}

func (f *follower) drain(ctx context.Context, fd int, buffer []byte) error {
	for reads := 0; ctx.Err() == nil && (f.past || reads < maxReadsPerPoll); reads++ {
		switch n, err := unix.Read(fd, buffer); {
		case errors.Is(err, unix.EPIPE), errors.Is(err, unix.EINTR):
			// After an overrun, the next sequence number tells how much was lost.
		case errors.Is(err, unix.EAGAIN), err == nil && n == 0:
			return nil
		case err != nil:
			return err
		default:
			f.feed(buffer[:n])
		}
	}
	return nil
}

// feed accepts any piece of the log. The device gives whole records, but a copy
// of the log in a file or a pipe does not.
func (f *follower) feed(data []byte) {
	for line := range bytes.Lines(data) {
		f.partialLine = append(f.partialLine, line[:min(len(line), maxRecord-len(f.partialLine))]...)
		if line[len(line)-1] != '\n' {
			return
		}
		if r, ok := parseRecord(string(f.partialLine)); ok && r.sequence >= f.resume {
			f.handle(r)
		}
		f.partialLine = f.partialLine[:0]
	}
}

func (f *follower) handle(r record) {
	if !f.past && f.next > 0 && r.sequence > f.next {
		f.lost += r.sequence - f.next
		f.lostAt = time.Now()
	}
	f.next = r.sequence + 1
	if !r.fromKernel {
		return
	}
	for _, event := range f.matcher.match(r) {
		event.Source = Name
		event.Record = r.sequence + 1
		event.Past = f.past
		if f.past {
			event.Time = wallTime(r.uptime)
		}
		f.notify(event)
	}
}

// wallTime is late by the time that the machine has since spent suspended.
func wallTime(uptime time.Duration) time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // cannot fail for this clock
	return time.Now().Add(min(uptime-time.Duration(now.Nano()), 0))
}

func (f *follower) setState(state source.State, detail string) {
	before := f.Describe()
	var findings []source.Finding
	if time.Since(f.lostAt) < lossShownFor {
		findings = append(findings, overrunLimit.Finding("the kernel overwrote records before they were read, so a GPU's fault may have gone unseen"))
	}
	if before.State == state && before.Detail == detail && slices.Equal(before.Findings, findings) {
		return
	}
	f.description.Store(&source.Description{Name: Name, State: state, Detail: detail, Findings: findings})
	f.changed()
	if before.State != state || before.Detail == "" { // log the first loss only
		f.log.Info("source state", zap.Stringer("state", state), zap.String("detail", detail))
	}
}
