package top

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/client"
	"github.com/rdcd/rdcd/internal/field"
)

const (
	interval = time.Second
	// lease ends the watch of a top that was killed.
	lease     = 15 * time.Second
	maxEvents = 20
)

// snapshot is one poll's answers.
type snapshot struct {
	taken    time.Time
	status   *rdcdv1.GetStatusResponse
	health   *rdcdv1.GetHealthResponse
	devices  []*rdcdv1.Device
	uses     []*rdcdv1.Use
	events   []*rdcdv1.Event
	nics     []*rdcdv1.NicPort
	readings []*rdcdv1.Reading
	// earlier has the samples that the daemon had kept, in the first poll of a connection.
	earlier []*rdcdv1.Reading
}

// update is a snapshot, or why there is none.
type update struct {
	*snapshot
	err error
}

// poller asks the daemon, and connects anew after any failure.
type poller struct {
	target client.Target

	conn      *client.Conn
	watchID   string
	events    []*rdcdv1.Event
	lastEvent uint64
}

func (p *poller) run(ctx context.Context, updates chan<- update) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		s, err := p.poll(ctx)
		select {
		case updates <- update{s, err}:
		case <-ctx.Done():
			return
		}
	}
}

func (p *poller) poll(ctx context.Context) (*snapshot, error) {
	s := new(snapshot)
	var err error
	if p.conn == nil {
		if p.conn, err = p.target.Connect(ctx); err != nil {
			return nil, err
		}
		p.conn.PreferSocket(ctx) // on loopback all users share one caller's limits
		s.earlier, err = p.watch(ctx)
	}
	if err == nil {
		err = p.fill(ctx, s)
	}
	if err != nil {
		err = p.conn.Explain(err)
		p.disconnect()
		return nil, err
	}
	return s, nil
}

func (p *poller) disconnect() {
	if p.conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_, _ = p.conn.Unwatch(ctx, &rdcdv1.UnwatchRequest{WatchId: p.watchID}) // or else its lease runs out
	p.conn.Close()
	*p = poller{target: p.target}
}

// watch has the screen's fields sampled, and returns the samples that the daemon already has.
func (p *poller) watch(ctx context.Context) (earlier []*rdcdv1.Reading, _ error) {
	var charted []string
	for _, m := range measures {
		charted = append(charted, m.field.String())
	}
	watch, err := p.conn.Watch(ctx, &rdcdv1.WatchRequest{
		Fields: append(charted, field.PowerCap.String(), field.MemoryTotal.String()), KeepSamples: 1, Lease: durationpb.New(lease),
	})
	if err != nil {
		return nil, err
	}
	p.watchID = watch.GetWatchId()
	request := &rdcdv1.GetHistoryRequest{Fields: charted, Since: timestamppb.New(time.Now().Add(-keptSteps * step))}
	for {
		reply, err := p.conn.GetHistory(ctx, request)
		earlier = append(earlier, reply.GetReadings()...)
		request.PageToken = reply.GetNextPageToken()
		if request.PageToken == "" {
			return earlier, err
		}
	}
}

func (p *poller) values(ctx context.Context) (readings []*rdcdv1.Reading, _ error) {
	request := &rdcdv1.GetValuesRequest{WatchId: p.watchID, Wait: durationpb.New(interval / 2)}
	for {
		reply, err := p.conn.GetValues(ctx, request)
		readings = append(readings, reply.GetReadings()...)
		request.PageToken = reply.GetNextPageToken()
		if request.PageToken == "" {
			return readings, err
		}
	}
}

func (p *poller) fill(ctx context.Context, s *snapshot) (err error) {
	if s.status, err = p.conn.GetStatus(ctx, &rdcdv1.GetStatusRequest{}); err != nil {
		return err
	}
	if !proto.Equal(s.status.GetStartTime(), p.conn.Status.GetStartTime()) {
		return status.Error(codes.Unavailable, "it has restarted")
	}
	if s.readings, err = p.values(ctx); err != nil {
		return err
	}
	if s.health, err = rdcdv1.NewHealthServiceClient(p.conn.GRPC).GetHealth(ctx, &rdcdv1.GetHealthRequest{}); err != nil {
		return err
	}
	devices, err := p.conn.ListDevices(ctx, &rdcdv1.ListDevicesRequest{})
	if err != nil {
		return err
	}
	s.devices = devices.GetDevices()
	workloads, err := p.conn.ListWorkloads(ctx, &rdcdv1.ListWorkloadsRequest{})
	if err != nil {
		return err
	}
	s.uses = workloads.GetUses()
	nics, err := rdcdv1.NewNicServiceClient(p.conn.GRPC).ListNics(ctx, &rdcdv1.ListNicsRequest{})
	if err != nil && status.Code(err) != codes.Unimplemented { // an older daemon knows no NICs
		return err
	}
	s.nics = nics.GetPorts()
	events, err := rdcdv1.NewEventServiceClient(p.conn.GRPC).ListEvents(ctx, &rdcdv1.ListEventsRequest{AfterSequence: p.lastEvent})
	if err != nil {
		return err
	}
	p.lastEvent = events.GetLastSequence()
	all := slices.Concat(p.events, events.GetEvents())
	p.events = all[max(0, len(all)-maxEvents):]
	s.events = p.events
	s.taken = time.Now()
	return nil
}
