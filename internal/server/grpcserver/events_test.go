package grpcserver

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
	"github.com/rdcd/rdcd/internal/source"
)

func TestAStreamOfEventsAccountsForEachOneThatItDoesNotSend(t *testing.T) {
	f := serve(t, newNode(2))
	client := rdcdv1.NewEventServiceClient(f.dial(f.server.Addr().String()))
	stream := must(client.StreamEvents(t.Context(), &rdcdv1.StreamEventsRequest{}))
	if first := must(stream.Recv()); first.GetLastSequence() != 0 {
		t.Fatalf("the first reply is %v", first)
	}
	const total = 50_000
	for i := range total {
		f.server.engine.Notify(source.Event{Device: gpu(i % 3), Kind: source.PageFault, Message: string(make([]byte, 1000))})
	}
	var last, missed uint64
	for last < total {
		reply := must(stream.Recv())
		last, missed = last+reply.GetMissed(), missed+reply.GetMissed()
		for _, event := range reply.GetEvents() {
			last++
			if event.GetSequence() != last || (event.GetDevice().Gpu == nil) != (last%3 == 0) {
				t.Fatalf("event %d is %d of %v", last, event.GetSequence(), event.GetDevice())
			}
		}
	}
	if missed == 0 {
		t.Error("a client that read nothing missed nothing")
	}
	list := must(client.ListEvents(t.Context(), &rdcdv1.ListEventsRequest{Devices: []string{"1"}, AfterSequence: total - 6}))
	if len(list.GetEvents()) != 2 || list.GetMissed() != 0 || list.GetLastSequence() != total {
		t.Errorf("%d events of GPU 1, %d missed", len(list.GetEvents()), list.GetMissed())
	}
	if _, err := client.ListEvents(t.Context(), &rdcdv1.ListEventsRequest{AfterSequence: total + 1}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("a number from before a restart gives %v", err)
	}
}
