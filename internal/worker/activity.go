package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/rdcd/rdcd/internal/source"
)

// processList is the reply to frameProcesses.
type processList struct {
	Processes []source.Process
	Error     string
}

// SendEventsTo sets where the source's events go. It comes before Run.
func (p *Proxy) SendEventsTo(notify func(source.Event)) { p.notify = notify }

// Processes asks the worker, but starts none. A source with no devices has no processes.
func (p *Proxy) Processes(ctx context.Context) ([]source.Process, error) {
	if !p.spec.ListsProcesses || len(p.Describe().Devices) == 0 {
		return nil, nil
	}
	w := p.look().serving
	if w == nil {
		return nil, fmt.Errorf("the worker of %s %w", p.spec.Name, source.ErrNotRunning)
	}
	list, err := w.listProcesses(ctx)
	if err != nil {
		return nil, fmt.Errorf("the worker of %s: %w", p.spec.Name, err)
	}
	return list, nil
}

func (c *conn) listProcesses(ctx context.Context) ([]source.Process, error) {
	if err := c.takeTurn(ctx); err != nil {
		return nil, err
	}
	defer c.endTurn()
	c.sendPairs(frameProcesses, nil)
	reply, err := c.await(ctx)
	if err != nil {
		return nil, err
	}
	var list processList
	if json.Unmarshal(reply, &list) != nil {
		c.end(errMalformed)
		return nil, errMalformed
	}
	if list.Error != "" {
		return nil, errors.New(list.Error)
	}
	return list.Processes, nil
}

func (c *conn) takeEvent(frames *frameReader) error {
	payload, err := frames.payload(nil)
	if err != nil {
		return err
	}
	var event source.Event
	if json.Unmarshal(payload, &event) != nil {
		return errMalformed
	}
	if c.notify != nil {
		c.notify(event)
	}
	return nil
}

func (s *server) listProcesses(ctx context.Context) processList {
	lister, ok := s.source.(source.ProcessLister)
	if !ok {
		return processList{}
	}
	processes, err := lister.Processes(ctx)
	if err != nil {
		return processList{Error: err.Error()}
	}
	return processList{Processes: processes}
}

func (s *server) sendEvent(event source.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendLocked(jsonFrame(nil, frameEvent, event))
}
