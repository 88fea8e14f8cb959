package daemon

import "testing"

func TestTheMemoryLimitFollowsTheCgroupAndLeavesRoomForWorkers(t *testing.T) {
	for _, mib := range []struct{ history, cgroup, want uint64 }{
		{64, 2048, 208}, {64, 256, 128}, {64, 128, 96}, {64, 100, 90}, {1024, 2048, 1056},
	} {
		if got := memoryLimit(mib.history<<20, mib.cgroup<<20) >> 20; got != mib.want {
			t.Errorf("%+v: got %d", mib, got)
		}
	}
}
