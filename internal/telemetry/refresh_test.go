package telemetry_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/sourcetest"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// sampleThenBlock is a source that takes its value at the start of a read of one second.
type sampleThenBlock struct{ *sourcetest.Fake }

func (s sampleThenBlock) Capabilities() source.Capabilities {
	return source.Capabilities{Source: s, Run: s.Run}
}

func (s sampleThenBlock) Read(ctx context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	dst, err := s.Fake.Read(ctx, pairs, dst)
	time.Sleep(time.Second)
	return dst, err
}

func TestAConstantIsReadAgainIfTheDevicesChangeDuringItsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sampleThenBlock{sourcetest.New("fake", 1, field.PartitionCount)}
		repartition := func(mode string, partitions int64) {
			src.Set(sourcetest.Pair(0, field.PartitionCount), source.Int(partitions))
			src.Change(func(d *source.Description) { d.Devices[0].ComputePartition = mode })
		}
		repartition("SPX", 1)
		w := watch(t, start(t, telemetry.Options{}, src), spec(time.Second, field.PartitionCount))
		pass(5 * time.Second)

		repartition("", 1)
		pass(500 * time.Millisecond)
		repartition("CPX", 8)
		pass(5 * time.Second)
		wantValue(t, w.Latest(nil)[0], 8)
	})
}

func TestRefreshIsNotSatisfiedByAReadThatBeganBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		src := sampleThenBlock{sourcetest.New("fake", 1, field.Power)}
		src.Set(power0, source.Int(100))
		w := watch(t, start(t, telemetry.Options{}, src), spec(time.Hour, field.Power))
		pass(500 * time.Millisecond)

		src.Set(power0, source.Int(700))
		if err := w.Refresh(t.Context(), 0); err != nil {
			t.Fatal(err)
		}
		wantValue(t, w.Latest(nil)[0], 700)
	})
}
