package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/rdcd/rdcd/api/proto/rdc"
)

// crashWriter makes one kind of change, and remembers what was acknowledged.
type crashWriter interface {
	// write makes one change. It fails if the daemon dies, and may then have taken effect.
	write(context.Context, *rand.Rand, rdc.RdcAPIClient) error
	// verify fails the test unless a restarted daemon has all that was acknowledged.
	verify(rdcClient)
}

func crashWriters() []crashWriter {
	return []crashWriter{&groupWriter{groups: map[uint32][]uint32{}}, &jobWriter{}, &watchWriter{}}
}

// crashSources are those that would only lengthen each start.
const crashSources = systemSources + ",profiler,hip,hsa,rocm,comgr,hsail"

func TestNothingAcknowledgedIsLostInTwoHundredKills(t *testing.T) {
	const nodes, killsEach = 2, 100
	for node := range uint64(nodes) {
		t.Run(fmt.Sprint("seed ", node), func(t *testing.T) {
			t.Parallel()
			host, _ := rdcHost(t, 4, "SPX")
			dir, random, writers := t.TempDir(), rand.New(rand.NewPCG(node, 0)), crashWriters()
			acknowledged := 0
			for kill := 0; ; kill++ {
				d := launch(t, nil, "--host-root", host.Root, "--state-dir", dir, "--disabled-sources", crashSources, "--fields", "300")
				conn := d.dial()
				c := rdcClient{rdc.NewRdcAPIClient(conn), t}
				for _, w := range writers {
					w.verify(c)
				}
				if kill == killsEach {
					break
				}
				acknowledged += writeUntilKilled(d, c, random, writers)
				conn.Close()
			}
			t.Logf("%d changes were acknowledged", acknowledged)
		})
	}
}

// writeUntilKilled kills the daemon at a random moment after its first acknowledgement.
func writeUntilKilled(d *daemon, c rdcClient, random *rand.Rand, writers []crashWriter) (acknowledged int) {
	var running sync.WaitGroup
	var mu sync.Mutex
	first := make(chan struct{})
	begun := sync.OnceFunc(func() { close(first) })
	for _, w := range writers {
		own := rand.New(rand.NewPCG(random.Uint64(), 0))
		running.Go(func() {
			defer begun()
			for {
				if err := w.write(d.t.Context(), own, c); err != nil {
					if _, refused := err.(refusal); refused { //nolint:errorlint // never wrapped
						d.t.Error(err)
					}
					return
				}
				begun()
				mu.Lock()
				acknowledged++
				mu.Unlock()
			}
		})
	}
	<-first
	time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
	d.kill()
	running.Wait()
	return acknowledged
}

// refusal is a status other than 0, which no writer expects.
type refusal struct{ error }

func acknowledgement(reply rdcReply, err error) error {
	if err == nil && reply.GetStatus() != 0 {
		return refusal{fmt.Errorf("got %T{%v}", reply, reply)}
	}
	return err
}

// groupWriter creates, fills and destroys GPU groups from 2 on.
type groupWriter struct {
	// groups is what was acknowledged, and ifDone that with the change under way.
	groups, ifDone map[uint32][]uint32
	lastID         uint32
}

func (w *groupWriter) write(ctx context.Context, random *rand.Rand, c rdc.RdcAPIClient) (err error) {
	w.ifDone = maps.Clone(w.groups)
	var id uint32
	if ids := slices.Sorted(maps.Keys(w.groups)); len(ids) > 0 {
		id = ids[random.IntN(len(ids))]
	}
	switch members := w.groups[id]; {
	case len(w.groups) < 5:
		w.ifDone[w.lastID+1] = nil
		reply, callErr := c.CreateGpuGroup(ctx, &rdc.CreateGpuGroupRequest{Type: rdc.CreateGpuGroupRequest_RDC_GROUP_EMPTY})
		if err = acknowledgement(reply, callErr); err == nil && reply.GetGroupId() != w.lastID+1 {
			return refusal{fmt.Errorf("group %d follows %d", reply.GetGroupId(), w.lastID)}
		}
	case len(members) < 4:
		index := uint32(3 - len(members))
		w.ifDone[id] = append(slices.Clone(members), index)
		err = acknowledgement(c.AddToGpuGroup(ctx, &rdc.AddToGpuGroupRequest{GroupId: id, GpuIndex: index}))
	default:
		delete(w.ifDone, id)
		err = acknowledgement(c.DestroyGpuGroup(ctx, &rdc.DestroyGpuGroupRequest{GroupId: id}))
	}
	if err == nil {
		w.accept(w.ifDone)
	}
	return err
}

func (w *groupWriter) accept(groups map[uint32][]uint32) {
	w.groups = groups
	for id := range groups {
		w.lastID = max(w.lastID, id)
	}
}

// steadyGroup has every GPU, and stays for other writers to use.
const steadyGroup = 1

func (w *groupWriter) verify(c rdcClient) {
	if w.lastID == 0 {
		w.lastID = c.group("steady", 0, 1, 2, 3)
	}
	got := map[uint32][]uint32{}
	for _, id := range c.groups() {
		got[id] = c.members(id)
	}
	delete(got, steadyGroup)
	if !maps.EqualFunc(got, w.groups, slices.Equal) && !maps.EqualFunc(got, w.ifDone, slices.Equal) {
		c.t.Fatalf("the groups are %v, want %v or %v", got, w.groups, w.ifDone)
	}
	w.accept(got)
}

// watchWriter takes one field group after another through four steps.
type watchWriter struct {
	// done counts the steps: create, watch, unwatch, destroy.
	done uint32
}

func (w *watchWriter) write(ctx context.Context, _ *rand.Rand, c rdc.RdcAPIClient) (err error) {
	switch id := w.done/4 + 1; w.done % 4 {
	case 0:
		err = acknowledgement(c.CreateFieldGroup(ctx, &rdc.CreateFieldGroupRequest{FieldIds: []uint32{201}}))
	case 1:
		err = acknowledgement(c.WatchFields(ctx, watchRequest(steadyGroup, id)))
	case 2:
		err = acknowledgement(c.UnWatchFields(ctx, &rdc.UnWatchFieldsRequest{GroupId: steadyGroup, FieldGroupId: id}))
	default:
		err = acknowledgement(c.DestroyFieldGroup(ctx, &rdc.DestroyFieldGroupRequest{FieldGroupId: id}))
	}
	if err == nil {
		w.done++
	}
	return err
}

func (w *watchWriter) verify(c rdcClient) {
	ctx := c.t.Context()
	list, err := c.GetFieldGroupAllIds(ctx, &rdc.Empty{})
	wantStatus(c.t, 0)(list, err)
	// Only a watch makes the field readable.
	value, err := c.GetLatestFieldValue(ctx, &rdc.GetLatestFieldValueRequest{FieldId: 201})
	if err != nil {
		c.t.Fatal(err)
	}
	for _, done := range []uint32{w.done, w.done + 1} {
		var want []uint32
		if done%4 != 0 {
			want = append(want, done/4+1)
		}
		if slices.Equal(list.GetFieldGroupIds(), want) && (value.GetStatus() == 0) == (done%4 == 2) {
			w.done = done
			return
		}
	}
	c.t.Fatalf("after %d steps the field groups are %v, and the value is {%v}", w.done, list.GetFieldGroupIds(), value)
}
