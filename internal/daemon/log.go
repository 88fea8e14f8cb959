package daemon

import (
	"bytes"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	queuedLines  = 1024
	flushTimeout = 500 * time.Millisecond
)

// newLogger returns a logger that writes lines of text or JSON to out, and a function
// that flushes and ends it. It drops lines rather than block: a journal that has
// stopped reading must not stop sampling.
func newLogger(out io.Writer, level zapcore.LevelEnabler, json bool) (log *zap.Logger, stop func()) {
	config := zap.NewProductionEncoderConfig()
	config.TimeKey = "time"
	config.EncodeTime = zapcore.ISO8601TimeEncoder
	config.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewConsoleEncoder(config)
	if json {
		encoder = zapcore.NewJSONEncoder(config)
	}
	q := &logQueue{lines: make(chan []byte, queuedLines), stop: make(chan struct{}), done: make(chan struct{})}
	go q.drain(out, zap.New(zapcore.NewCore(encoder, zapcore.AddSync(out), zap.WarnLevel)))
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(q), level)), q.flush
}

type logQueue struct {
	lines      chan []byte
	lost       atomic.Uint64
	stop, done chan struct{}
}

func (q *logQueue) Write(line []byte) (int, error) {
	select {
	case q.lines <- bytes.Clone(line):
	default:
		q.lost.Add(1)
	}
	return len(line), nil
}

func (q *logQueue) drain(out io.Writer, direct *zap.Logger) {
	defer close(q.done)
	for {
		select {
		case line := <-q.lines:
			_, _ = out.Write(line) // there is nowhere to report a failure of the log
			if len(q.lines) == 0 && q.lost.Load() > 0 {
				direct.Warn(fmt.Sprintf("%d log lines were lost because the log was not being read", q.lost.Swap(0)))
			}
		case <-q.stop:
			if len(q.lines) == 0 {
				return
			}
		}
	}
}

func (q *logQueue) flush() {
	close(q.stop)
	select {
	case <-q.done:
	case <-time.After(flushTimeout):
	}
}
