package source

// Reason says why a value is absent.
type Reason uint8

// The reasons for an absent value.
const (
	Pending      Reason = iota // the first sample has not arrived
	Unsupported                // this device, driver or library has no such reading
	Invalid                    // what was read cannot be true
	Failed                     // the read failed
	Denied                     // the daemon lacks a permission
	Suspended                  // the GPU sleeps, or is being left to fall asleep
	Busy                       // the GPU is in reset or recovery
	Lost                       // the device has vanished
	Unavailable                // no source that offers the field is running
	SourcePaused               // an operator paused the source
	Stale                      // the last sample is too old
)

var reasonNames = [...]string{
	Pending:      "no sample yet",
	Unsupported:  "not supported",
	Invalid:      "invalid reading",
	Failed:       "read failed",
	Denied:       "permission denied",
	Suspended:    "GPU suspended",
	Busy:         "GPU busy or resetting",
	Lost:         "device lost",
	Unavailable:  "source unavailable",
	SourcePaused: "paused",
	Stale:        "stale",
}

// String gives the reason in words.
func (r Reason) String() string {
	if int(r) >= len(reasonNames) {
		return "unknown reason"
	}
	return reasonNames[r]
}
