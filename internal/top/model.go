package top

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/field"
)

const (
	// staleAfter is the age at which the screen says that its data is old.
	staleAfter = 3 * time.Second
	// restartShown is how long the screen tells of a restart.
	restartShown = 5 * time.Minute
	// fixedRows are the title and the keys, which do not scroll.
	fixedRows      = 2
	minWidth       = 60
	maxChartHeight = 4
	// reservedEvents is how many events get room before the charts grow.
	reservedEvents = 3
)

// model is all that the screen shows.
type model struct {
	*snapshot
	// err is why the last poll failed.
	err       error
	values    map[pair]*rdcdv1.Reading
	history   history
	counters  map[counterKey]counter
	restarted time.Time
	// offset is the first row of the body that is shown.
	offset int
}

func newModel(first *snapshot) *model {
	m := &model{snapshot: first, history: history{samples: map[pair]map[int64]float64{}}}
	m.apply(update{snapshot: first})
	return m
}

func (m *model) apply(u update) {
	m.err = u.err
	if u.err != nil {
		return
	}
	if !proto.Equal(m.status.GetStartTime(), u.status.GetStartTime()) {
		m.restarted = u.taken
	}
	m.snapshot = u.snapshot
	m.history.add(slices.Concat(m.earlier, m.readings))
	m.earlier = nil
	m.counters = nextCounters(m.counters, m.nics)
	m.values = map[pair]*rdcdv1.Reading{}
	for _, r := range m.readings {
		m.values[pairOf(r.GetDevice(), field.ID(r.GetFieldId()))] = r
	}
}

// scroll may move past either end, which frame corrects.
func (m *model) scroll(k key, height int) {
	page := max(1, height-fixedRows-1)
	moves := map[key]int{keyUp: -1, keyDown: 1, keyPageUp: -page, keyPageDown: page, keyHome: -m.offset, keyEnd: math.MaxInt16}
	m.offset += moves[k]
}

// frame returns one line for each row of the screen.
func (m *model) frame(width, height int, now time.Time) []line {
	lines := make([]line, height)
	if width < minWidth || height <= fixedRows {
		lines[0] = text(plain, fmt.Sprintf("Too small: %d columns are needed", minWidth))
		return lines
	}
	room := height - fixedRows
	body := m.body(width, room)
	m.offset = max(0, min(m.offset, len(body)-room))
	lines[0] = m.title(width, now)
	shown := copy(lines[1:1+room], body[m.offset:])
	keys := text(dim, fmt.Sprintf("q quit   a bar is %v", step))
	if shown < len(body) {
		keys = join(keys, text(bold, fmt.Sprintf("   ↑↓ rows %d-%d of %d", m.offset+1, m.offset+shown, len(body))))
	}
	if m.err != nil {
		keys = text(red, m.err.Error())
	}
	lines[height-1] = keys
	return lines
}

// body draws the charts as tall as the room allows.
func (m *model) body(width, room int) []line {
	above := m.notices(width)
	workloads := m.workloadLines(width)
	nics := m.nicLines(width)
	events := m.eventLines(width)
	spare := room - len(above) - len(workloads) - len(nics) - min(len(events), 1+reservedEvents)
	var gpus []line
	for height := maxChartHeight; height > 0; height-- {
		gpus = m.gpuLines(width, height)
		if len(gpus) <= spare {
			break
		}
	}
	return stack(room, slices.Concat(above, gpus), workloads, nics, events)
}

// stack joins sections, with a blank line between them if they all fit.
func stack(room int, sections ...[]line) []line {
	var spaced []line
	for _, section := range sections {
		if len(spaced) > 0 && len(section) > 0 {
			spaced = append(spaced, nil)
		}
		spaced = append(spaced, section...)
	}
	if len(spaced) <= room {
		return spaced
	}
	return slices.Concat(sections...)
}

func (m *model) title(width int, now time.Time) line {
	if age := now.Sub(m.taken); m.err != nil || age > staleAfter {
		warning := fmt.Sprintf(" rdcd does not answer. What you see is %v old.", age.Round(time.Second))
		return text(alarm, fmt.Sprintf("%-*s", width, warning))
	}
	title := join(text(bold, "rdcd top  "), statusText(m.health.GetStatus()), text(plain, "  "+m.summary()))
	var tags []string
	if m.status.GetSimulated() {
		tags = append(tags, "simulated")
	}
	if m.status.GetPause().GetPaused() {
		tags = append(tags, "paused")
	}
	right := join(text(magenta, " "+strings.Join(tags, ", ")), text(dim, "  "+m.taken.Format(time.TimeOnly)))
	return join(title.fit(width-right.width()), right)
}
