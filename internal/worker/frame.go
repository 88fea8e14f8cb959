package worker

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// A frame is a kind (1 byte), the length of the payload (4) and the payload.
// Both ends are the same binary, so the protocol has no version.
const (
	headerSize = 5
	maxPayload = 16 << 20
)

// The descriptors that a worker inherits. Vendor libraries own stdout.
const (
	requestFD = 3
	replyFD   = 4
)

type frameKind uint8

// From the daemon. Each call is answered by one frameReply before the next is sent.
const (
	frameOpen      frameKind = iota + 1 // opening, as JSON
	frameDevices                        // call: the devices, as JSON
	frameWatch                          // call: pairs
	frameUnwatch                        // call: pairs
	frameRead                           // call: pairs
	frameProcesses                      // call: nothing; its reply is a processList, as JSON
	frameStop                           // at any time
)

// From the worker.
const (
	frameReply       frameKind = iota + 0x81 // an error text and samples
	frameDescription                         // unasked: source.Description, as JSON
	frameProgress                            // unasked: the present call is getting on
	frameEvent                               // unasked: source.Event, as JSON
)

// opening tells a new worker what to run.
type opening struct {
	Kind    string
	Config  []byte
	Devices []device.Device
}

var errMalformed = errors.New("sent a malformed message")

// beginFrame empties buf and starts a frame in it, for writeFrame to finish.
func beginFrame(buf []byte, kind frameKind) []byte {
	return append(buf[:0], byte(kind), 0, 0, 0, 0)
}

func writeFrame(w io.Writer, frame []byte) error {
	binary.LittleEndian.PutUint32(frame[1:], uint32(len(frame)-headerSize))
	_, err := w.Write(frame)
	return err
}

// frameReader reads a header and its payload in two steps, so that the caller
// can choose a buffer by the kind.
type frameReader struct {
	r      io.Reader
	header [headerSize]byte
}

func (f *frameReader) next() (frameKind, error) {
	_, err := io.ReadFull(f.r, f.header[:])
	return frameKind(f.header[0]), err
}

// payload reads the rest of the frame, into buf if it fits.
func (f *frameReader) payload(buf []byte) ([]byte, error) {
	size := binary.LittleEndian.Uint32(f.header[1:])
	if size > maxPayload {
		return buf[:0], fmt.Errorf("%w of %d bytes", errMalformed, size)
	}
	buf = slices.Grow(buf[:0], int(size))[:size]
	_, err := io.ReadFull(f.r, buf)
	return buf, err
}

// jsonFrame starts a frame that holds one of the protocol's rare messages.
func jsonFrame[T opening | source.Description | []device.Device | source.Event | processList](buf []byte, kind frameKind, message T) []byte {
	payload, _ := json.Marshal(message) // these types hold nothing that JSON cannot
	return append(beginFrame(buf, kind), payload...)
}
