package group

import (
	"slices"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/field"
)

func TestCopiesOfAClientsGroupsGoWhateverTheirName(t *testing.T) {
	scenario(t, func(r fixture) {
		reader := make(chan struct{})
		neighbour := r.watch(make(chan struct{}), "exporter", field.Power)
		different := r.watch(reader, "exporter", field.Power, occupancy)
		attached := r.watch(reader, "exporter", field.Power)
		r.check(r.Keep(attached.GPUGroup))
		var last watchID
		for i := range 200 {
			if i >= 100 { // the client restarts
				close(reader)
				reader = make(chan struct{})
			}
			last = r.watch(reader, "exporter", field.Power)
			r.wantFresh(reader, power)
			// A killed "rdci dmon -g" leaves a field group alone.
			_, err := r.CreateFieldGroup(nil, "rdci-dmon-field-group", nil)
			r.check(err)
		}
		time.Sleep(leftoverTTL + 2*time.Minute)
		want := []ID{neighbour.GPUGroup, different.GPUGroup, attached.GPUGroup, last.GPUGroup}
		if got := r.GPUGroups(); !slices.Equal(got, want) || len(r.FieldGroups()) != len(want) {
			t.Errorf("there are GPU groups %v and field groups %v, want %v", got, r.FieldGroups(), want)
		}
		r.wantFresh(reader, power)
	})
}

func TestATableThatCopiesHaveFilledHasRoomAfterARestart(t *testing.T) {
	scenario(t, func(r fixture) {
		for range MaxGroups {
			r.watch(make(chan struct{}), "exporter", field.Power)
		}
		r = r.restart()
		r.watch(nil, "mine", field.Power)
		if n := len(r.GPUGroups()); n != maxLeftovers+2 {
			t.Errorf("there are %d groups", n)
		}
	})
}
