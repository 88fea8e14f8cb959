package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/rdcd/rdcd/internal/device"
)

// ErrNotRunning is why a call fails while its worker is paused or restarting.
var ErrNotRunning = errors.New("is not running")

// Call names something that a component can do besides reading fields, and gives
// the types of its request and reply. Both travel as JSON, so that a worker
// forwards every call in the same way. A call may come at any time, beside reads.
type Call[Request, Reply any] string

// Handler answers one call. The request and the reply are JSON.
type Handler func(ctx context.Context, request []byte) (reply []byte, err error)

// Handlers holds a component's handlers, by the name of their call.
type Handlers map[string]Handler

// Handle adds a function that answers the call to handlers.
func (c Call[Request, Reply]) Handle(handlers Handlers, answer func(context.Context, Request) (Reply, error)) {
	handlers[string(c)] = func(ctx context.Context, encoded []byte) ([]byte, error) {
		var request Request
		if err := json.Unmarshal(encoded, &request); err != nil {
			return nil, fmt.Errorf("the request of %s: %w", c, err)
		}
		reply, err := answer(ctx, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(reply)
	}
}

// Providers returns those of the components that answer the call.
func (c Call[Request, Reply]) Providers(components []Component) []Component {
	var providers []Component
	for _, component := range components {
		if component.Capabilities().Calls[string(c)] != nil {
			providers = append(providers, component)
		}
	}
	return providers
}

// Do makes the call. It fails with errors.ErrUnsupported if the component does not answer it.
func (c Call[Request, Reply]) Do(ctx context.Context, component Component, request Request) (Reply, error) {
	var reply Reply
	handler := component.Capabilities().Calls[string(c)]
	if handler == nil {
		return reply, fmt.Errorf("%w: %s does not answer the call %s", errors.ErrUnsupported, component.Describe().Name, c)
	}
	encoded, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	encoded, err = handler(ctx, encoded)
	if err != nil {
		return reply, err
	}
	err = json.Unmarshal(encoded, &reply)
	return reply, err
}

// None is the request or the reply of a call that needs none.
type None struct{}

// Progress says how far a long call or read has come. Every member is optional.
type Progress struct {
	Step string
	// Done is the share of the whole that is finished, from 0 to 1.
	Done float64
	// GPU is the one that the library is about to be asked about. If the library then
	// hangs, the worker is replaced by one that is given this GPU with Hung set.
	GPU device.Address `json:",omitzero"`
}

type progressKey struct{}

// WithProgress returns a context whose calls report their progress to a
// function. The function must not block.
func WithProgress(ctx context.Context, report func(Progress)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// ReportProgress tells the caller how far its call has come. In a worker each
// report also renews the deadline, so that a long call is not taken for a hang.
func ReportProgress(ctx context.Context, p Progress) {
	if report, ok := ctx.Value(progressKey{}).(func(Progress)); ok {
		report(p)
	}
}
