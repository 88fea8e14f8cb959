package limit

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
)

var seatShare = Share{Limit: Limit{Name: "seats"}, Size: 80, Unit: "seats"}

func TestGreedyUsersLeaveRoomForModestOnesAndAllOfThemForOperators(t *testing.T) {
	reporter := NewReporter(zap.NewNop())
	q := NewQuota(seatShare, reporter)
	fill := func(who Caller) (n int64) {
		for q.Take(who, 1) == nil {
			n++
		}
		return n
	}
	wants := []int64{80, 80, 10, 10, 10, 10, 10, 10, 10, 10, 0}
	for i, want := range wants {
		if got := fill(Caller{Name: strconv.Itoa(i)}); got != want {
			t.Errorf("user %d got %d, want %d", i, got, want)
		}
	}
	if got := reporter.Counts(); len(got) != 1 || got[0].Times != uint64(len(wants)) {
		t.Errorf("reported %v", got)
	}
	root := Caller{Name: "root", Operator: true}
	if got := fill(root); got != 80 {
		t.Errorf("the operator got %d", got)
	}
	if err := q.Take(Caller{}, 1e9); err != nil {
		t.Errorf("the daemon was refused: %v", err)
	}
	for i, n := range wants {
		q.Release(Caller{Name: strconv.Itoa(i)}, n)
	}
	if got := fill(root); got != 80 || len(q.held) != 1 {
		t.Errorf("alone, the operator got %d more, and the quota holds %v", got, q.held)
	}
}

func TestACallerPastItsShareWaitsForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := NewQuota(seatShare, nil)
		who := Caller{Name: "a"}
		q.Add(who, 100)
		time.AfterFunc(time.Second, func() { q.Release(who, 10) })
		time.AfterFunc(3*time.Second, func() { q.Release(who, 20) })
		if err := q.AwaitRoom(t.Context(), who, 2*time.Second); !errors.Is(err, ErrReached) {
			t.Errorf("got %v", err)
		}
		if err := q.AwaitRoom(t.Context(), who, 2*time.Second); err != nil {
			t.Error(err)
		}
	})
}

func TestACallerWaitsOnlyBehindItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := NewTurns(1)
		a := Caller{Name: "a"}
		b := Caller{Name: "b"}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if turns.Wait(ctx, a) != nil || turns.Wait(ctx, b) != nil || turns.Wait(ctx, a) == nil {
			t.Fatal("each caller should get one turn")
		}
		time.AfterFunc(time.Second, func() { turns.Done(a) })
		if err := turns.Wait(t.Context(), a); err != nil {
			t.Fatal(err)
		}
		turns.Done(a)
		turns.Done(b)
		if len(turns.queues) != 0 {
			t.Errorf("left: %v", turns.queues)
		}
	})
}
