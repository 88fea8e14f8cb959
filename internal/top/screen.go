package top

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"
)

const (
	// enterScreen switches to the alternate screen, hides the cursor and turns wrapping off.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	// clearRow moves to the start of a row, and erases it.
	clearRow = "\x1b[%d;1H\x1b[2K"
)

type key int

const (
	keyQuit key = iota
	keyUp
	keyDown
	keyPageUp
	keyPageDown
	keyHome
	keyEnd
)

// keyCodes has what terminals send for each key.
var keyCodes = [...][]string{
	keyQuit:     {"q", "Q", "\x03", "\x04"},
	keyUp:       {"k", "\x1b[A", "\x1bOA"},
	keyDown:     {"j", "\x1b[B", "\x1bOB"},
	keyPageUp:   {"b", "\x1b[5~"},
	keyPageDown: {" ", "\x1b[6~"},
	keyHome:     {"g", "\x1b[H", "\x1bOH", "\x1b[1~"},
	keyEnd:      {"G", "\x1b[F", "\x1bOF", "\x1b[4~"},
}

// parseKeys skips other keys. An unknown escape sequence ends the input, so that its letters are not taken for keys.
func parseKeys(input string) (keys []key) {
	for input != "" {
		k, length := firstKey(input)
		if length > 0 {
			keys = append(keys, k)
		} else if input[0] == '\x1b' {
			break
		}
		input = input[max(1, length):]
	}
	return keys
}

func firstKey(input string) (_ key, length int) {
	for k, codes := range keyCodes {
		for _, code := range codes {
			if strings.HasPrefix(input, code) {
				return key(k), len(code)
			}
		}
	}
	return 0, 0
}

// screen is the terminal, in raw mode.
type screen struct {
	// input is opened apart from standard input, so that closing it ends a read.
	input *os.File
	saved *term.State
	color bool
	// rows is what the terminal shows, at a width of columns.
	rows    []string
	columns int
}

func outputFD() int { return int(os.Stdout.Fd()) }

func checkTerminal() error {
	if !term.IsTerminal(outputFD()) || os.Getenv("TERM") == "dumb" {
		return errors.New("top needs a terminal; use `ssh -t` or `kubectl exec -it`, or `rdcd dmon` for a pipe or a file")
	}
	return nil
}

func openScreen(color bool) (*screen, error) {
	input, err := os.Open("/dev/tty")
	if err != nil {
		return nil, fmt.Errorf("opening the keyboard: %w", err)
	}
	saved, err := term.MakeRaw(outputFD())
	if err != nil {
		input.Close()
		return nil, fmt.Errorf("setting up the terminal: %w", err)
	}
	fmt.Print(enterScreen)
	return &screen{input: input, saved: saved, color: color}, nil
}

func (s *screen) close() {
	fmt.Print(leaveScreen)
	_ = term.Restore(outputFD(), s.saved) // the terminal may have gone
	s.input.Close()
}

func (s *screen) size() (width, height int, _ error) {
	width, height, err := term.GetSize(outputFD())
	if width == 0 || height == 0 { // a serial console does not know its size
		return 80, 24, err
	}
	return width, height, err
}

// draw writes only the rows that have changed.
func (s *screen) draw(lines []line, width int) error {
	if len(s.rows) != len(lines) || s.columns != width {
		s.rows = nil
	}
	rows := make([]string, len(lines))
	var out strings.Builder
	for i, l := range lines {
		rows[i] = l.fit(width).encode(s.color)
		if s.rows == nil || s.rows[i] != rows[i] {
			fmt.Fprintf(&out, clearRow+"%s", i+1, rows[i])
		}
	}
	s.rows = rows
	s.columns = width
	_, err := os.Stdout.WriteString(out.String())
	return err
}

// readKeys ends with ctx once the screen is closed. A terminal that has gone counts as a quit.
func (s *screen) readKeys(ctx context.Context, keys chan<- key) {
	buffer := make([]byte, 256)
	for {
		n, err := s.input.Read(buffer)
		pressed := parseKeys(string(buffer[:n]))
		if err != nil {
			pressed = []key{keyQuit}
		}
		for _, k := range pressed {
			select {
			case keys <- k:
			case <-ctx.Done():
				return
			}
		}
	}
}
