package kfd

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/limit"
)

// maxQueued bounds the messages that wait for one field of one GPU.
const maxQueued = 1024

var queueLimit = limit.Limit{Name: "kfd_events", Fix: "find the process that causes them, or watch them at a shorter interval"}

// lossShownFor is how long a finding tells of dropped messages.
const lossShownFor = 10 * time.Minute

// listener empties the streams of one GPU's partitions as they fill: the
// driver's own buffer holds about a hundred messages.
type listener struct {
	gpu     device.Address
	streams []*os.File

	mu     sync.Mutex
	queues map[field.ID]*queue // has the fields that are subscribed to
	failed error
	// droppedAt is when a full queue last lost a message.
	droppedAt time.Time
}

type queue struct {
	messages  []string
	dropped   int
	drainedAt time.Time
}

func (l *listener) receive(stream io.Reader) {
	// Some kernels give eight bytes to a read, whatever the messages' bounds.
	lines := bufio.NewScanner(stream)
	for lines.Scan() {
		if id, text, ok := parseMessage(lines.Text()); ok {
			l.push(id, text)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failed = fmt.Errorf("KFD's event stream ended: %w", cmp.Or(lines.Err(), io.EOF))
}

func (l *listener) push(id field.ID, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch q := l.queues[id]; {
	case q == nil:
	case len(q.messages) < maxQueued:
		q.messages = append(q.messages, text)
	default:
		q.dropped++
		l.droppedAt = time.Now()
	}
}

// droppedRecently reports whether a message was dropped within lossShownFor.
func (l *listener) droppedRecently() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.droppedAt) < lossShownFor
}

// drain returns a field's waiting messages, and subscribes to it if need be.
func (l *listener) drain(id field.ID) ([]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	q := l.queues[id]
	now := time.Now()
	if q == nil {
		l.queues[id] = &queue{drainedAt: now}
		return nil, l.writeMasks()
	}
	if q.dropped > 0 {
		// What a worker prints goes to the daemon's log.
		fmt.Fprintf(os.Stderr, "dropped %d messages of %s on %s: they come faster than one a millisecond\n", q.dropped, id, l.gpu)
	}
	// Each sample needs a millisecond of its own, so a faster pace would push their
	// times ever further ahead.
	n := min(len(q.messages), int(now.Sub(q.drainedAt).Milliseconds()))
	messages := q.messages[:n:n]
	q.messages = q.messages[n:]
	q.dropped = 0
	q.drainedAt = now
	return messages, l.failed
}

func (l *listener) unsubscribe(id field.ID) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.queues, id)
	return l.writeMasks()
}

func (l *listener) writeMasks() error {
	for partition, stream := range l.streams {
		mask := uint64(allProcesses)
		for bit, t := range eventTypes {
			if l.queues[t.field] != nil && (partition == 0 || !t.wholeGPU) {
				mask |= 1 << bit
			}
		}
		if err := writeMask(stream, mask); err != nil {
			return err
		}
	}
	return nil
}

func (l *listener) close() {
	for _, stream := range l.streams {
		_ = stream.Close() // a mask is not buffered
	}
}
