package telemetry_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
)

func setState(f *sourcetest.Fake, state source.State) {
	f.Change(func(d *source.Description) { d.State = state })
}

func TestAStandbyTakesOverWithoutSplicingCounters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		energy := sourcetest.Pair(0, field.Energy)
		first, second := sourcetest.New("first", 1, field.Energy), sourcetest.New("second", 0, field.Energy)
		first.Set(energy, source.Int(100))
		second.Set(energy, source.Int(9000))
		e := start(t, telemetry.Options{}, first, second)
		w := watch(t, e, telemetry.Spec{Fields: []field.ID{field.Energy}, KeepCount: 100})
		if second.Reads(energy) != 0 {
			t.Error("the standby was read while the first source worked")
		}
		for _, step := range []struct {
			state source.State
			from  string
		}{{source.Restarting, "second"}, {source.Ready, "first"}} {
			setState(first, step.state)
			pass(2 * time.Second)
			if r := w.Latest(nil)[0]; r.Source != step.from || r.Standby != (step.from == "second") {
				t.Errorf("served by %s, standby %v; want %s", r.Source, r.Standby, step.from)
			}
		}
		kept := history(t, e, energy)
		for i := 1; i < len(kept); i++ {
			if a, b := kept[i-1].Value, kept[i].Value; a.Present() && b.Present() && a != b {
				t.Errorf("history runs from %v to %v with no gap", a, b)
			}
		}
	})
}

func TestAPairFailsOverAloneAndDoesNotBounce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := sourcetest.New("first", 2, field.Power), sourcetest.New("second", 0, field.Power)
		first.Set(power0, source.Absent(source.Unsupported, ""))
		w := watch(t, start(t, telemetry.Options{}, first, second), spec(time.Second, field.Power))
		if got := w.Latest(nil); got[0].Source != "second" || got[1].Source != "first" {
			t.Errorf("served by %s and %s", got[0].Source, got[1].Source)
		}
		second.Set(power0, source.Absent(source.Failed, ""))
		pass(time.Minute)
		if second.Reads(power0) > 4 {
			t.Errorf("the standby was tried %d times in a minute", second.Reads(power0))
		}
	})
}

func TestADeadSourcesValuesAreAbsentAtOnceAndReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sourcetest.New("fake", 1, field.Power)
		w := watch(t, start(t, telemetry.Options{}, src), spec(time.Hour, field.Power))
		src.Change(func(d *source.Description) {
			d.State = source.Restarting
			d.Detail = "it crashed"
		})
		synctest.Wait()
		if r := w.Latest(nil)[0]; r.Value.Present() || !strings.Contains(r.Value.String(), "it crashed") {
			t.Errorf("got %v", r.Value)
		}
		setState(src, source.Ready)
		synctest.Wait()
		wantValue(t, w.Latest(nil)[0], 2)
	})
}

// holder is a source that holds GPUs, and so can be paused.
type holder struct {
	*sourcetest.Fake
	source.Worker
}

func (h holder) Request(field.ID) bool { return true }

func (h holder) Capabilities() source.Capabilities {
	can := h.Fake.Capabilities()
	can.Worker = h
	return can
}

func (h holder) Pause(context.Context) error { setState(h.Fake, source.Paused); return nil }
func (h holder) Resume()                     { setState(h.Fake, source.Ready) }

func TestAPauseEndsWithItsTimeOrItsFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pause")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		src := holder{Fake: sourcetest.New("fake", 1, field.Power)}
		e := start(t, telemetry.Options{PauseFile: file}, src)
		w := watch(t, e, spec(time.Hour, field.Power))
		if err := e.Resume(t.Context()); !errors.Is(err, telemetry.ErrPauseFile) || src.Reads(power0) != 0 {
			t.Errorf("with the file: %v, and %d reads", err, src.Reads(power0))
		}
		if err := os.Remove(file); err != nil {
			t.Fatal(err)
		}
		pass(time.Second)
		wantValue(t, w.Latest(nil)[0], 1)

		if err := e.Pause(t.Context(), 10*time.Minute); err != nil {
			t.Fatal(err)
		}
		pass(10*time.Minute - time.Second)
		wantAbsent(t, w.Latest(nil)[0], source.SourcePaused)
		pass(time.Second)
		wantValue(t, w.Latest(nil)[0], 2)
	})
}

func TestThePreferredSourceIsNoStandbyEvenIfItAnswersSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := sourcetest.New("first", 1, field.Energy), sourcetest.New("second", 0, field.Energy)
		setState(first, source.Restarting)
		w := watch(t, start(t, telemetry.Options{}, first, second), spec(time.Second, field.Energy))
		setState(first, source.Ready)
		pass(2 * time.Second)
		if r := w.Latest(nil)[0]; r.Source != "first" || r.Standby {
			t.Errorf("served by %s, standby %v", r.Source, r.Standby)
		}
	})
}
