package slurm

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func nodeWith(t *testing.T, command, output string) Node {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, command), []byte("#!/bin/sh\nprintf '"+output+"'\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	return Node{Name: "n1", dirs: []string{dir}}
}

func TestGPUsAreNumberedByTheirPlaceInSlurmdsList(t *testing.T) {
	node := nodeWith(t, "slurmd", `slurmd: Gres Name=shard Type=(null) Count=4 Index=9 ID=1 File=/x/nvidia9 (null)
slurmd: Gres Name=gpu Type=a100 Count=1 Index=3 ID=7696487 File=/x/nvidia3 Cores=0-3 CoreCnt=8 Links=-1,0
slurmd: Gres Name=gpu Type=1g.5gb Count=1 Index=22 ID=7696487 File=/x/nvidia0,/x/nvidia-cap21,/x/nvidia-cap22 (null)`)
	gpus, _ := ParseGPUs("1,0")
	if err := node.AddFiles(t.Context(), gpus); err != nil || fmt.Sprint(gpus) != "[{1 [/x/nvidia0 /x/nvidia-cap21 /x/nvidia-cap22]} {0 [/x/nvidia3]}]" {
		t.Errorf("got %v, %v", gpus, err)
	}
	gpus, _ = ParseGPUs("0,2")
	if err := node.AddFiles(t.Context(), gpus); err == nil || gpus[0].Files != nil {
		t.Errorf("with a GPU that is not listed: %v, %v", gpus, err)
	}
}

func TestAnArrayTaskIsToldFromItsSiblings(t *testing.T) {
	node := nodeWith(t, "squeue", `5 4_0\n4 4_1\n9 9\n12 12_[3-8]\n`)
	for job, want := range map[string]string{"4": "4_1", "5": "4_0", "9": "", "12": ""} {
		if got, err := node.ArrayID(t.Context(), job); got != want || err != nil {
			t.Errorf("job %s: got %q, %v", job, got, err)
		}
	}
}

func TestADrainWithoutScontrolSaysWhatToSet(t *testing.T) {
	if err := nodeWith(t, "sinfo", "idle").Drain(t.Context(), "r", io.Discard); err == nil || !strings.Contains(err.Error(), "SLURM_PREFIX") {
		t.Errorf("got %v", err)
	}
}
