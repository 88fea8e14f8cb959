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
	frameOpen    frameKind = iota + 1 // openRequest, as JSON
	frameDevices                      // call: the devices, as JSON
	frameWatch                        // call: pairs
	frameUnwatch                      // call: pairs
	frameRead                         // call: pairs
	frameCall                         // call: callRequest, as JSON; its reply is a callReply
	frameCancel                       // while a frameCall is in flight
	frameStop                         // at any time
)

// From the worker.
const (
	frameReply       frameKind = iota + 0x81 // an error text and samples
	frameDescription                         // unasked: announcement, as JSON
	frameProgress                            // unasked: source.Progress, as JSON
	frameEvent                               // unasked: source.Event, as JSON
)

// openRequest tells a new worker what to run.
type openRequest struct {
	Kind    string
	Config  []byte
	Devices []device.Device
}

// announcement is what a worker says of its component.
type announcement struct {
	source.Description
	// Calls names the calls that it answers.
	Calls []string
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

// message is what travels as JSON: all but pairs and samples.
type message interface {
	openRequest | announcement | []device.Device | source.Event | source.Progress | callRequest | callReply
}

// jsonFrame starts a frame that holds a message.
func jsonFrame[T message](buf []byte, kind frameKind, m T) []byte {
	payload, _ := json.Marshal(m) // a failure leaves the payload empty, which the reader refuses
	return append(beginFrame(buf, kind), payload...)
}

// readJSON reads the rest of a frame that holds a message.
func readJSON[T message](frames *frameReader) (m T, _ error) {
	payload, err := frames.payload(nil)
	if err != nil {
		return m, err
	}
	if json.Unmarshal(payload, &m) != nil {
		return m, errMalformed
	}
	return m, nil
}
