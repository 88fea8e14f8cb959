package workload

import (
	"fmt"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
)

func TestTheLongestListsAreCutFirst(t *testing.T) {
	for want, lengths := range map[int][]int{7: {100, 1, 2}, 4: {50, 2, 50}, 1: {2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2}, 5: {5, 5}} {
		if got := fairLength(lengths, 10); got != want {
			t.Errorf("%v are cut to %d, want %d", lengths, got, want)
		}
	}
}

func TestTooManyUsesKeepEveryWorkloadAndMarkTheirGPUs(t *testing.T) {
	const partitions, jobs = 64, 65
	var found pollResult
	for partition := range int32(partitions) {
		for job := range jobs {
			found.allocations = append(found.allocations, Use{Device: device.Key{Partition: partition}, Workload: Workload{JobID: fmt.Sprint(job)}})
		}
	}
	found.allocations = append(found.allocations, Use{Device: device.Key{Partition: partitions}, Workload: Workload{JobID: "last"}})
	uses := limitUses(join(found))
	if last := uses[len(uses)-1]; len(uses) != maxUses || last.JobID != "last" || !last.NeighborsOmitted {
		t.Errorf("%d uses end with %+v", len(uses), last)
	}
	if findings := usesFindings(found); len(findings) != 1 || findings[0].Code != "limit_workload_pairs" {
		t.Errorf("the findings are %v", findings)
	}
}
