package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func TestTheSchedulersExamplesActOnAFailureAndOnNothingElse(t *testing.T) {
	t.Parallel()
	host, gpus := healthyHost(t, 1)
	d, slurm := start(t, "--host-root", host.Root), t.TempDir()
	for name, script := range map[string]string{"sinfo": `echo "$STATE"`, "scontrol": `printf '%s|' "$@"`} {
		if err := os.WriteFile(filepath.Join(slurm, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	var monitor struct{ Rules []struct{ Args []string } }
	if err := json.Unmarshal([]byte(deployedFile(t, "node-problem-detector/gpu-monitor.json")), &monitor); err != nil {
		t.Fatal(err)
	}
	check := func(server, state string, code int, update string) {
		t.Helper()
		cmd := exec.Command("../deploy/slurm/healthcheck")
		cmd.Env = append(cleanEnviron(), "PATH="+slurm+":"+os.Getenv("PATH"), "RDCD="+binary, "RDCD_SERVER="+server, "SLURMD_NODENAME=n7", "STATE="+state)
		if out, err := cmd.Output(); err != nil || string(out) != update {
			t.Errorf("scontrol got %q (%v), want %q", out, err, update)
		}
		if r := run(t, append(monitor.Rules[0].Args, "--server", server)...); r.code != code {
			t.Errorf("node-problem-detector gets %+v, want status %d", r, code)
		}
	}
	check(d.socket, "idle", 0, "")
	check(filepath.Join(slurm, "none.sock"), "idle", 2, "")
	gpus[0].Write("ras/umc_err_count", errorCounts(1))
	d.awaitHealth(1, "FAIL")
	check(d.socket, "mixed", 1, "update|NodeName=n7|State=DRAIN|Reason=rdcd: FAIL: 0000:10:00.0 uncorrectable_errors|")
	check(d.socket, "drained", 1, "")
}
