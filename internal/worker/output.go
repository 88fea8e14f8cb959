package worker

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

const (
	maxLine     = 1024
	lineBurst   = 30
	lineSpacing = 2 * time.Second
)

// crashLine is how the Go runtime reports a fatal signal. It then exits with
// status 2, so this line is all that names the signal.
var crashLine = regexp.MustCompile(`^(?:\[signal )?(SIG[A-Z]+): `)

// outputLog folds what a source's workers print into the daemon's log. One
// allowance covers all of them, so that a crash loop cannot flood the log.
type outputLog struct {
	log     *zap.Logger
	limiter *rate.Limiter
}

func newOutputLog(log *zap.Logger) outputLog {
	return outputLog{log: log, limiter: rate.NewLimiter(rate.Every(lineSpacing), lineBurst)}
}

// drain logs lines until r ends, and returns the fatal signal that they
// reported, if any. It always reads on, so printing never blocks a library.
func (o outputLog) drain(r io.Reader) (signal string) {
	lines := bufio.NewReaderSize(r, 64<<10)
	dropped := 0
	for {
		line, err := lines.ReadSlice('\n')
		line = bytes.TrimSpace(line[:min(len(line), maxLine)])
		switch {
		case len(line) == 0:
		case signal != "": // the stacks of our own goroutines, of no use to an operator
			o.log.Debug("worker output", zap.ByteString("line", line))
		case crashLine.Match(line):
			signal = string(crashLine.FindSubmatch(line)[1])
		case o.limiter.Allow():
			o.write(line, dropped)
			dropped = 0
		default:
			dropped++
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return signal
		}
	}
}

func (o outputLog) write(line []byte, dropped int) {
	fields := []zap.Field{zap.String("line", strings.ToValidUTF8(string(line), "\uFFFD"))}
	if dropped > 0 {
		fields = append(fields, zap.Int("dropped_before", dropped))
	}
	o.log.Info("worker output", fields...)
}
