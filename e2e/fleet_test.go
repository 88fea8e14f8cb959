package e2e

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/fleet"
	"github.com/rdcd/rdcd/internal/testenv"
)

// startFleetPrometheus scrapes each address twice a second as the node that it is named.
func startFleetPrometheus(t *testing.T, nodes map[string]string, rules string) prometheus {
	t.Helper()
	dir, address := t.TempDir(), freeAddress(t)
	config := []byte("rule_files: [rules.yaml]\nscrape_configs:\n- job_name: rdcd\n  scrape_interval: 500ms\n  static_configs:\n")
	for name, target := range nodes {
		config = fmt.Appendf(config, "  - {targets: [%q], labels: {instance: %s}}\n", target, name)
	}
	for name, content := range map[string]string{"prometheus.yaml": string(config), "rules.yaml": rules} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "prometheus"),
		"--config.file", filepath.Join(dir, "prometheus.yaml"), "--storage.tsdb.path", dir, "--web.listen-address", address)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	return prometheus{address}
}

// recordedUse adds up the records of a node's jobs, by id and under "".
func recordedUse(t *testing.T, d *daemon, into map[string]*[3]float64) {
	t.Helper()
	type record struct {
		ID, Within string
		fleet.Usage
	}
	for _, j := range decodeOutput[[]record](t, d.cli("job", "list", "-o", "json")) {
		for _, id := range []string{"", j.ID} {
			if into[id] == nil {
				into[id] = new([3]float64)
			}
			for i, figure := range figuresOf(j.Usage) {
				if j.Within == "" {
					into[id][i] += figure
				}
			}
		}
	}
}

func figuresOf(u fleet.Usage) [3]float64 {
	figures := [3]float64{u.HeldSeconds}
	if u.IdleSeconds != nil && u.EnergyJoules != nil {
		figures[1] = *u.IdleSeconds
		figures[2] = *u.EnergyJoules
	}
	return figures
}

func agreesWithRecords(t *testing.T, what string, got fleet.Usage, want *[3]float64) {
	t.Helper()
	for i, figure := range figuresOf(got) {
		name := []string{"held", "idle", "energy"}[i]
		t.Logf("%s: %s is %.1f, and %.1f in the records", what, name, figure, want[i])
		if math.Abs(figure-want[i]) > 0.02*want[i] {
			t.Errorf("%s: %s is more than 2 %% off", what, name)
		}
	}
}

func TestTheFleetsTotalsAgreeWithTheRecordsOfNodesThatRestartAndDie(t *testing.T) {
	t.Parallel()
	addresses := map[string]string{"steady": freeAddress(t), "restarts": freeAddress(t), "dies": freeAddress(t), "never": freeAddress(t)}
	rules := strings.NewReplacer("interval: 5m", "interval: 20s", "[5m])\n              - ", "[20s])\n              - ", "offset 5m", "offset 20s",
		"[5m])\n          )", "[20s])\n          )", "[5m]))", "[20s]))", "[10m]", "[5m20s]",
		"15 * ", "1 * ", "[5m:15s]", "[20s:1s]", "300 * ", "20 * ").Replace(deployedFile(t, "prometheus/fleet.yaml"))
	withRules := startFleetPrometheus(t, addresses, rules)
	testenv.Eventually(t, func() error {
		if up, err := withRules.query("up"); len(up) != len(addresses) {
			return errors.Join(err, errors.New("some nodes have not been scraped"))
		}
		return nil
	})
	since := time.Now().Format(time.RFC3339Nano)
	state := t.TempDir()
	node := func(name string) *daemon {
		return start(t, "--demo", "--metrics-address", addresses[name], "--state-dir", filepath.Join(state, name), "--labels", "cluster=east")
	}
	steady, restarts, dies := node("steady"), node("restarts"), node("dies")
	records := map[string]*[3]float64{}

	time.Sleep(25 * time.Second)
	restarts.stop(syscall.SIGTERM)
	restarts = node("restarts")
	time.Sleep(25 * time.Second)
	recordedUse(t, dies, records)
	dies.stop(syscall.SIGKILL)
	// By then the demo's faulty GPU has failed, and a job is long enough to be judged.
	time.Sleep(25 * time.Second)
	recordedUse(t, steady, records)
	recordedUse(t, restarts, records)
	span := []string{"--since", since, "--until", time.Now().Format(time.RFC3339Nano)}
	ask := func(wantCode int, args ...string) string {
		t.Helper()
		r := run(t, slices.Concat([]string{"fleet"}, args, []string{"--prometheus", "http://" + withRules.address})...)
		if r.code != wantCode {
			t.Fatalf("fleet %q exited with %d, want %d: %s%s", args, r.code, wantCode, r.stdout, r.stderr)
		}
		return r.stdout
	}
	contains := func(text string, wants ...string) {
		t.Helper()
		t.Log("\n" + text)
		for _, want := range wants {
			if !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
				t.Errorf("that lacks %q", want)
			}
		}
	}

	waste := decodeOutput[fleet.Waste](t, ask(0, append(span, "waste", "-o", "json")...))
	agreesWithRecords(t, "waste", waste.Total, records[""])
	if len(waste.Groups) != 5 || waste.Groups[0].Name != "pod/simulated/notebook" || strings.Contains(strings.Join(waste.Notes, " "), "rules") {
		t.Errorf("want 5 workloads from the rules, and the idle one first: %+v", waste)
	}
	for id, record := range map[string]string{"4242": "slurm/4242", "pod/simulated/train-*": "pod/simulated/train-0", "pod/*/*book": "pod/simulated/notebook"} {
		agreesWithRecords(t, id, decodeOutput[fleet.Job](t, ask(0, append(span, "job", id, "-o", "json")...)).Usage, records[record])
	}
	contains(ask(0, append(span, "waste", "--by", "user", "--select", "cluster=east")...), "Simulated data", "demo 0.0", "could not be scraped: dies (about")
	contains(ask(0, "waste", "--by", "team"), "No workload has the label team", "Prometheus has data for only about")
	contains(ask(0, "waste", "--by", "namespace", "-o", "csv"), "namespace,held_gpu_seconds,idle_gpu_seconds,attributed_energy_joules simulated,")
	contains(ask(0, "job", "pod/simulated/*"), "(running)", "Nodes 3", "Held back steady GPU 3 ran at", "Fault steady GPU 3", "uncorrectable_errors (fail)", "could not be scraped: dies (about", "idle")
	contains(ask(0, "job", "slurm/4242", "-o", "csv"), "dies,5,", "restarts,5,", "steady,5,")
	if text := ask(0, "job", "4242"); strings.Contains(text, "Fault") {
		t.Errorf("a job has the fault of a GPU that it did not hold:\n%s", text)
	}
	ask(1, "job", "4243")

	contains(ask(1, "health"), "FAIL: nodes", "fail steady GPU 3", "uncorrectable_errors pod/simulated/train-0",
		"unknown dies node silent for ", "job/4242, pod/simulated/notebook", "unknown never node silent -")
	contains(ask(2, "health", "--select", "instance=dies", "-o", "csv"), "unknown,dies,node,,,silent,20")
	began, _ := time.Parse(time.RFC3339Nano, since)
	contains(ask(0, "health", "--select", "cluster=east", "--at", began.Add(14*time.Second).Format(time.RFC3339)), "PASS: nodes 3 pass; GPUs 24 pass")
	ask(2, "health", "--select", "cluster=west")
}

func TestWasteSaysThatTheRulesAreNotLoaded(t *testing.T) {
	t.Parallel()
	d := start(t, "--demo")
	p := startPrometheus(t, d.metrics)
	d.eventually(func() error {
		r := run(t, "fleet", "waste", "--since", "1h", "--prometheus", "http://"+p.address, "-o", "csv")
		if !strings.Contains(r.stdout, "pod/simulated/notebook,") || !strings.Contains(r.stderr, "The recording rules are not loaded") {
			return fmt.Errorf("got %+v", r)
		}
		return nil
	})
}

func TestTheFleetRulesCountShortJobsAndRestarts(t *testing.T) {
	t.Parallel()
	if out, err := exec.CommandContext(t.Context(), testenv.Program(t, "promtool"), "test", "rules", "../deploy/prometheus/fleet_test.yaml").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestFleetHealthNamesAPortThatIsDown(t *testing.T) {
	t.Parallel()
	host := railHost(t)
	d := start(t, "--host-root", host.Root, "--health-thresholds", "nic-down=1s")
	d.awaitHealth(0, "PASS")
	p := startFleetPrometheus(t, map[string]string{"rail": d.metrics}, "")
	await := func(code int, want string) {
		d.eventually(func() error {
			r := run(t, "fleet", "health", "--prometheus", "http://"+p.address, "-o", "csv")
			if r.code != code || !strings.Contains(r.stdout, want) {
				return fmt.Errorf("got %+v, want status %d and %q", r, code, want)
			}
			return nil
		})
	}
	host.setPort("mlx5_1", "state", "1: DOWN")
	// The spare port has never been up.
	await(1, `fail,rail,nic,"mlx5_1/1,spare/1",,nic_down`)
	d.cli("health", "ack", "node", "nic_down")
	await(0, "acknowledged,rail,nic,")
}
