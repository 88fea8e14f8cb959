package e2e

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestAJobShowsItsOwnNICsTrafficAndDrops(t *testing.T) {
	t.Parallel()
	host := railHost(t)
	host.setPort("mlx5_1", "counters/port_xmit_data", "1000")
	host.setPort("mlx5_1", "counters/link_downed", "7")
	d := start(t, "--host-root", host.Root)
	d.cli("job", "start", "train", "--gpus", "1")
	d.cli("dmon", "--fields", "gpu_util", "--interval", "1s", "--count", "3")
	host.setPort("mlx5_1", "counters/port_xmit_data", "251000")
	host.setPort("mlx5_1", "counters/link_downed", "9")
	host.setPort("mlx5_0", "counters/link_downed", "1")
	d.cli("job", "stop", "train")

	var report struct {
		NICs     json.RawMessage
		Findings []struct{ Kind, Evidence string }
	}
	if err := json.Unmarshal([]byte(d.cli("job", "get", "train", "-o", "json")), &report); err != nil {
		t.Fatal(err)
	}
	const want = `[{"nic":"mlx5_1","port":1,"pci":"0000:24:00.0","received_bytes":0,"sent_bytes":1000000,"drops":2}]`
	if got := strings.Join(strings.Fields(string(report.NICs)), ""); got != want {
		t.Errorf("the NICs are %s, want %s", got, want)
	}
	if f := report.Findings; len(f) != 1 || f[0].Kind != "nic_fault" || f[0].Evidence != "mlx5_1/1, which serves the job's GPUs, went down 2 times." {
		t.Errorf("the findings are %+v", f)
	}
	if page := d.cli("job", "get", "train"); !strings.Contains(page, "1.0 MB") {
		t.Errorf("the report is:\n%s", page)
	}
}
