package daemon

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/zap"
)

func TestUnreadLogDoesNotBlockAndReportsLostLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		log, stop := newLogger(writer, zap.InfoLevel, true)
		log.Info("taken at once")
		synctest.Wait()
		for range queuedLines + 7 {
			log.Info("queued")
		}
		go func() {
			stop()
			writer.Close()
		}()
		text, _ := io.ReadAll(reader)
		if n := strings.Count(string(text), "queued"); n != queuedLines || !strings.Contains(string(text), `"7 log lines were lost`) {
			t.Errorf("%d lines, ending in %s", n, text[len(text)-200:])
		}
	})
}
