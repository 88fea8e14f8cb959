package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/rdcd/rdcd/internal/source"
)

// callRequest is the payload of frameCall.
type callRequest struct {
	Name    string
	Request json.RawMessage
}

// callReply is the reply to frameCall.
type callReply struct {
	Reply json.RawMessage `json:",omitempty"`
	Error *callError
}

// knownErrors are those that errors.Is still recognises on the daemon's side.
var knownErrors = []error{errors.ErrUnsupported, fs.ErrPermission, source.ErrOutOfRange, source.ErrBusy}

// callError is a handler's error.
type callError struct {
	Text string
	// Known is an index of knownErrors, or -1.
	Known int
}

func newCallError(err error) *callError {
	known := slices.IndexFunc(knownErrors, func(target error) bool { return errors.Is(err, target) })
	return &callError{Text: err.Error(), Known: known}
}

func (e *callError) Error() string { return e.Text }

func (e *callError) Is(target error) bool {
	return e.Known >= 0 && e.Known == slices.Index(knownErrors, target)
}

// forwarders returns a handler for each call that the worker declared.
func (p *Proxy) forwarders(names []string) source.Handlers {
	handlers := source.Handlers{}
	for _, name := range names {
		handlers[name] = func(ctx context.Context, request []byte) ([]byte, error) {
			reply, err := p.forward(ctx, callRequest{Name: name, Request: request})
			if err != nil {
				return nil, fmt.Errorf("the worker of %s %w", p.spec.Name, err)
			}
			if reply.Error != nil {
				return nil, reply.Error
			}
			return reply.Reply, nil
		}
	}
	return handlers
}

// forward waits for a worker that is starting, but starts none.
func (p *Proxy) forward(ctx context.Context, request callRequest) (callReply, error) {
	w, _, err := p.awaitWorker(ctx)
	if err != nil {
		return callReply{}, fmt.Errorf("did not start in time: %w", err)
	}
	if w == nil {
		return callReply{}, source.ErrNotRunning
	}
	reply, err := w.call(ctx, request)
	if err != nil && ctx.Err() != nil {
		return reply, fmt.Errorf("did not answer in time: %w", ctx.Err())
	}
	return reply, err
}

// call passes the call's progress on to ctx, and cancels the call if ctx ends.
func (c *conn) call(ctx context.Context, request callRequest) (callReply, error) {
	var reply callReply
	if err := c.acquire(ctx); err != nil {
		return reply, err
	}
	defer c.release()
	c.setProgress(func(p source.Progress) { source.ReportProgress(ctx, p) })
	defer c.setProgress(nil)

	c.request = jsonFrame(c.request, frameCall, request)
	c.send(0)
	payload, err := c.awaitReply(ctx)
	if err != nil {
		_ = writeFrame(c.pipes.requests, beginFrame(nil, frameCancel)) // a worker that cannot take this will miss its deadline
		return reply, err
	}
	if json.Unmarshal(payload, &reply) != nil {
		c.end(errMalformed)
		return reply, errMalformed
	}
	return reply, nil
}

// answerCall is the worker's side of call.
func answerCall(ctx context.Context, handlers source.Handlers, payload []byte) callReply {
	var request callRequest
	if err := json.Unmarshal(payload, &request); err != nil {
		return callReply{Error: newCallError(err)}
	}
	handler := handlers[request.Name]
	if handler == nil {
		return callReply{Error: newCallError(fmt.Errorf("%w: %s", errors.ErrUnsupported, request.Name))}
	}
	reply, err := handler(ctx, request.Request)
	if err != nil {
		return callReply{Error: newCallError(err)}
	}
	return callReply{Reply: reply}
}
