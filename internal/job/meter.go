package job

// Method says where a figure for energy came from.
type Method string

// The methods. With None there is no figure, which is not the same as 0 J.
const (
	None        Method = "none"
	FromCounter Method = "counter"
	FromPower   Method = "power"
	Mixed       Method = "mixed"
)

const (
	// counterLag is how much older than its tick a counter's reading can be.
	counterLag = 6.0
	// A counter that gains less than minGain of what power implies is stuck.
	minGain = 0.1
	// Power covers the time since the counter's latest reading. Up to maxPowerTail
	// seconds of that do not make the method Mixed.
	maxPowerTail = 2 * counterLag
)

// Meter measures a GPU's energy, from its counter where that is plausible and
// from its power elsewhere. Time with neither is not billed.
//
// A reading that plausibly follows the Anchor is billed as the difference, and
// becomes the Anchor. Any other becomes the Suspect. If the next reading follows
// the Anchor, the Suspect was a glitch and is dropped. If it follows the Suspect,
// the counter was reset, and power covers the step between the two.
type Meter struct {
	// Share is the part of the GPU's energy that is the device's.
	Share   float64 `json:"share"`
	Counted Segment `json:"counted,omitzero"`
	Summed  Segment `json:"summed,omitzero"`
	// Unmetered is the seconds before Anchor in which neither could be read.
	Unmetered float64 `json:"unmetered,omitempty"`

	// Anchor is the latest reading that is trusted. Suspect is a later one that
	// did not follow from it: a wild reading, or the first after a reset.
	Anchor  CounterReading `json:"anchor,omitzero"`
	Suspect CounterReading `json:"suspect,omitzero"`
	// Source is the source whose counter they are of. It is empty in older records.
	Source string `json:"source,omitempty"`
}

// Segment is energy over some time.
type Segment struct {
	Joules  float64 `json:"joules"`
	Seconds float64 `json:"seconds"`
}

// CounterReading is a reading of the counter, with what has happened since.
type CounterReading struct {
	Known   bool    `json:"known"`
	Joules  float64 `json:"joules"`
	Seconds float64 `json:"seconds"`
	Power   Segment `json:"power"`
}

// pass advances the time, at some power if that is known.
func (m *Meter) pass(seconds, watts float64, known bool) {
	for _, mark := range []*CounterReading{&m.Anchor, &m.Suspect} {
		mark.Seconds += seconds
		if known {
			mark.Power.Joules += watts * seconds
			mark.Power.Seconds += seconds
		}
	}
}

// setSource forgets the readings of another source's counter, which has another
// zero. Power covers the time since the last of them.
func (m *Meter) setSource(name string) {
	if m.Source != "" && m.Source != name {
		m.Anchor.Known = false
		m.Suspect = CounterReading{}
	}
	m.Source = name
}

// read takes a reading of the counter, on a GPU that cannot draw more than maxWatts.
func (m *Meter) read(joules, maxWatts float64) {
	now := CounterReading{Known: true, Joules: joules}
	switch {
	case m.Anchor.canPrecede(joules, maxWatts):
	case m.Suspect.canPrecede(joules, maxWatts):
		m.moveAnchor(m.Suspect)
	case m.Anchor.Known:
		m.Suspect = now
		return
	default:
		m.moveAnchor(now)
	}
	m.Counted.Joules += joules - m.Anchor.Joules
	m.Counted.Seconds += m.Anchor.Seconds
	m.Anchor = now
	m.Suspect = CounterReading{}
}

func (k CounterReading) canPrecede(joules, maxWatts float64) bool {
	gain := joules - k.Joules
	return k.Known && gain > 0 && gain >= minGain*k.Power.Joules && gain <= maxWatts*(k.Seconds+counterLag)
}

// moveAnchor bills the time between the anchor and a later reading by power, and makes that the anchor.
func (m *Meter) moveAnchor(later CounterReading) {
	powered := m.Anchor.Power.Seconds - later.Power.Seconds
	m.Summed.Joules += m.Anchor.Power.Joules - later.Power.Joules
	m.Summed.Seconds += powered
	m.Unmetered += max(0, m.Anchor.Seconds-later.Seconds-powered)
	m.Anchor = later
}

// pause forgets the counter, so that what it gains until the next reading is not billed.
func (m *Meter) pause() {
	m.moveAnchor(CounterReading{})
	m.Suspect = CounterReading{}
}

// inGap reports whether the counter's next reading covers time that was not sampled.
func (m *Meter) inGap() bool {
	return m.Anchor.Known && m.Anchor.Seconds-m.Anchor.Power.Seconds > maxStep.Seconds()
}

// Joules returns the device's energy so far, and how it was measured.
func (m Meter) Joules() (float64, Method) {
	joules := m.Counted.Joules + m.Summed.Joules + m.Anchor.Power.Joules
	powered := m.Summed.Seconds + m.Anchor.Power.Seconds
	switch {
	case m.Counted.Seconds == 0 && powered == 0:
		return 0, None
	case m.Counted.Seconds == 0:
		return m.Share * joules, FromPower
	case m.Summed.Seconds > 2 || m.Anchor.Power.Seconds > maxPowerTail:
		return m.Share * joules, Mixed
	default:
		return m.Share * joules, FromCounter
	}
}

// UnmeteredSeconds returns the time that Joules leaves out.
func (m Meter) UnmeteredSeconds() float64 {
	return m.Unmetered + max(0, m.Anchor.Seconds-m.Anchor.Power.Seconds)
}
