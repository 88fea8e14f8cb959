package e2e

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/testenv"
	"github.com/rdcd/rdcd/internal/tick"
)

// conversation is a recording of AMD's rdci and daemon, and how to replay it.
type conversation struct {
	file string
	// host returns the host root; by default one of eight undivided GPUs.
	host func(*testing.T) string
	args []string
	// demo also replays it against the simulated node.
	demo, tls bool
	// loosen clears, in the recorded reply and in ours, what else need not match.
	loosen func(proto.Message)
	// after is called once each call has been played.
	after func(method string)
}

var conversations = []conversation{
	{file: "config", host: eightLinkedGPUs, args: []string{"--allow-control"}, loosen: loosenConfig},
	{file: "diag", host: diagnosableHost, loosen: loosenDiagnostics},
	{file: "direct-reader", demo: true},
	{file: "discovery"},
	{file: "dmon", demo: true},
	{file: "dmon-groups"},
	{file: "field-groups"},
	{file: "group-mistakes"},
	{file: "groups", demo: true},
	{file: "health"},
	{file: "job", demo: true, loosen: loosenJob},
	{file: "job-mistakes", loosen: loosenJob},
	{file: "mtls", tls: true},
	{file: "partitions", host: func(t *testing.T) string { host, _ := rdcHost(t, 2, "DPX"); return host.Root }},
	{file: "policy", demo: true},
	{file: "policy-stream"},
	{file: "topology-links", host: eightLinkedGPUs, loosen: loosenTopology},
	{file: "versions"},
}

func eightLinkedGPUs(t *testing.T) string {
	host, _ := fabricHost(t, 8)
	return host.Root
}

// loosenConfig drops the settings of a "not found", which AMD's daemon leaves uninitialised.
func loosenConfig(reply proto.Message) {
	if config, ok := reply.(*rdc.GetConfigResponse); ok && config.GetStatus() == 6 {
		config.Settings = nil
	}
}

// loosenTopology empties the entry of GPU 0, the one that the recording asks about.
// A GPU's own entry must be there, but rdci skips it.
func loosenTopology(reply proto.Message) {
	if topology, ok := reply.(*rdc.GetTopologyResponse); ok {
		for _, link := range topology.GetToppology().GetLinkInfos() {
			if link.GetGpuIndex() == 0 {
				link.Reset()
			}
		}
	}
}

// measured names the members of replies that need only be set where the recording's are.
var measured = map[protoreflect.Name]bool{"ts": true, "next_since_time_stamp": true, "l_int": true, "dbl": true, "str": true, "version": true, "value": true, "log": true}

type recordedCall struct {
	Method     string   `json:"method"`
	Request    string   `json:"request_hex"`
	Responses  []string `json:"responses_hex"`
	GRPCStatus uint32   `json:"grpc_status"`
	AtMS       int64    `json:"at_ms"`
	Command    string   `json:"command"`
}

func TestRecordedRDCConversationsGetEquivalentAnswers(t *testing.T) {
	for _, c := range conversations {
		t.Run(c.file, func(t *testing.T) {
			t.Parallel()
			if c.host == nil {
				c.host = func(t *testing.T) string { host, _ := rdcHost(t, 8, "SPX"); return host.Root }
			}
			c.replay(t, "--host-root", c.host(t))
		})
		if c.demo {
			t.Run(c.file+" in the demo", func(t *testing.T) {
				t.Parallel()
				c.replay(t, "--demo")
			})
		}
	}
}

func (c conversation) replay(t *testing.T, args ...string) {
	recording, err := os.ReadFile(testenv.Shared(t, "data", "stock-wire", c.file+".jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	var security credentials.TransportCredentials
	if c.tls {
		dir := makeCerts(t)
		args, security = append(args, "--cert-dir", dir), rdcCredentials(t, dir)
	} else {
		args, security = append(args, "-u"), insecure.NewCredentials()
	}
	d := start(t, append(args, c.args...)...)
	// A recording counts samples after two and a half seconds, which must not be the moment of one.
	time.Sleep(tick.Until(time.Second))
	p := player{t: t, loosen: c.loosen}
	var previous recordedCall
	var streams sync.WaitGroup
	defer streams.Wait()
	for line := range strings.Lines(string(recording)) {
		var call recordedCall
		if err := json.Unmarshal([]byte(line), &call); err != nil {
			t.Fatal(err)
		}
		if call.Command != previous.Command {
			if p.conn != nil {
				p.conn.Close()
			}
			p.conn = d.dialWith(d.grpc, security)
		}
		time.Sleep(time.Duration(call.AtMS-previous.AtMS) * time.Millisecond)
		previous = call
		if call.Method == rdc.RdcAPI_RegisterPolicy_FullMethodName {
			// It stays open, and reports an episode once where AMD's RDC never stops.
			call.Responses = call.Responses[:1]
			p.replied = make(chan struct{}, 1)
			registered := p
			streams.Go(func() { registered.play(call) })
			select {
			case <-p.replied:
			case <-time.After(time.Minute):
				t.Error("no notice came")
			}
			continue
		}
		p.play(call)
		if c.after != nil {
			c.after(call.Method)
		}
	}
}

type player struct {
	t      *testing.T
	conn   *grpc.ClientConn
	loosen func(proto.Message)
	// nextStamp is the stamp that GetFieldSince last gave.
	nextStamp uint64
	// replied, if set, is signalled when a reply comes.
	replied chan struct{}
}

func (p *player) decode(descriptor protoreflect.MessageDescriptor, text string) proto.Message {
	kind, findErr := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName())
	wire, hexErr := hex.DecodeString(text)
	if err := errors.Join(findErr, hexErr); err != nil {
		p.t.Fatal(err)
	}
	message := kind.New().Interface()
	if err := proto.Unmarshal(wire, message); err != nil || len(message.ProtoReflect().GetUnknown()) > 0 {
		p.t.Fatalf("%s does not describe %s: %v", descriptor.FullName(), text, err)
	}
	return message
}

func (p *player) play(call recordedCall) {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(call.Method[1:], "/", ".")))
	if err != nil {
		p.t.Fatal(err)
	}
	method := found.(protoreflect.MethodDescriptor)
	request := p.decode(method.Input(), call.Request)
	var want []proto.Message
	for _, text := range call.Responses {
		want = append(want, p.decode(method.Output(), text))
	}
	if since, ok := request.(*rdc.GetFieldSinceRequest); ok && since.GetSinceTimeStamp() != 0 {
		p.page(since, want[0].(rdcReply).GetStatus() != 0)
	}
	got, err := p.send(call.Method, method, request)
	if uint32(status.Code(err)) != call.GRPCStatus || len(got) != len(want) {
		p.t.Errorf("%s: %s{%v} got %v and error %v, want %v", call.Command, method.Name(), request, got, err, want)
		return
	}
	for i := range got {
		if page, ok := got[i].(*rdc.GetFieldSinceResponse); ok {
			p.nextStamp = page.GetNextSinceTimeStamp()
		}
		// AMD's daemon leaves it uninitialised.
		if f := method.Output().Fields().ByName("rdc_status"); f != nil {
			want[i].ProtoReflect().Clear(f)
		}
		if !proto.Equal(p.shape(got[i]), p.shape(want[i])) {
			p.t.Errorf("%s: %s{%v}\ngot  %v\nwant %v", call.Command, method.Name(), request, got[i], want[i])
		}
	}
}

// page continues from the stamp that the daemon gave. Where the recording came to
// the end it first skips what a slow machine had time to sample.
func (p *player) page(request *rdc.GetFieldSinceRequest, toEnd bool) {
	request.SinceTimeStamp = p.nextStamp
	for range 100 {
		reply, err := rdc.NewRdcAPIClient(p.conn).GetFieldSince(p.t.Context(), request)
		if !toEnd || err != nil || reply.GetStatus() != 0 {
			return
		}
		request.SinceTimeStamp = reply.GetNextSinceTimeStamp()
	}
}

// send makes a call of either kind: on the wire, a unary call is a stream of one.
func (p *player) send(name string, method protoreflect.MethodDescriptor, request proto.Message) (replies []proto.Message, _ error) {
	stream, err := p.conn.NewStream(p.t.Context(), &grpc.StreamDesc{ServerStreams: true}, name)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(stream.SendMsg(request), stream.CloseSend()); err != nil {
		return nil, err
	}
	for {
		reply := p.decode(method.Output(), "")
		if err := stream.RecvMsg(reply); errors.Is(err, io.EOF) {
			return replies, nil
		} else if err != nil {
			return replies, err
		}
		replies = append(replies, reply)
		select {
		case p.replied <- struct{}{}:
		default:
		}
	}
}

// shape gives each measured member that is set one fixed value.
func (p *player) shape(reply proto.Message) proto.Message {
	m := proto.Clone(reply).ProtoReflect()
	fixed := map[protoreflect.Kind]protoreflect.Value{
		protoreflect.Uint64Kind: protoreflect.ValueOfUint64(1), protoreflect.DoubleKind: protoreflect.ValueOfFloat64(1),
		protoreflect.StringKind: protoreflect.ValueOfString("set"),
	}
	m.Range(func(f protoreflect.FieldDescriptor, _ protoreflect.Value) bool {
		if value, ok := fixed[f.Kind()]; ok && measured[f.Name()] {
			m.Set(f, value)
		}
		return true
	})
	if p.loosen != nil {
		p.loosen(m.Interface())
	}
	return m.Interface()
}
