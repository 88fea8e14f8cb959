package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/testenv"
)

// clusterNode is a set of namespaces in which a real scheduler runs, with loopback as
// its only network. The daemon runs outside, on a made-up tree of GPUs and the real /proc.
type clusterNode struct {
	t    *testing.T
	host *amdgputest.Host
	gpus []*amdgputest.GPU
	// holder is the unshare whose child is the node's first process.
	holder  int
	cgroups []string
}

func newClusterNode(t *testing.T, gpus int) *clusterNode {
	t.Helper()
	packages := os.Getenv("RDCD_TEST_SCHEDULERS")
	if packages == "" {
		testenv.Missing(t, "Slurm and containerd, unpacked in RDCD_TEST_SCHEDULERS")
	}
	if _, err := os.Stat("/sys/fs/cgroup/freezer/tasks"); err != nil || exec.Command("unshare", "--mount", "--cgroup", "true").Run() != nil {
		t.Skip("needs cgroup v1, and the right to make namespaces")
	}
	n := &clusterNode{t: t}
	n.host, n.gpus = healthyHost(t, gpus)
	n.must(os.RemoveAll(n.host.Root + "/proc"))
	n.must(os.Symlink("/proc", n.host.Root+"/proc"))
	n.makeCgroups()

	cmd := n.inCgroups(context.Background(), "unshare", "--mount", "--pid", "--net", "--uts", "--cgroup", "--kill-child", "testdata/sandbox-init", packages, t.TempDir())
	var log syncBuffer
	cmd.Stderr = &log
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	n.must(errors.Join(inputErr, outputErr, cmd.Start()))
	t.Cleanup(func() {
		input.Close()
		_ = cmd.Wait()
	})
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatalf("the node does not start: %s", log.String())
	}
	n.holder = cmd.Process.Pid
	n.sh(`install -m 755 "$1" /usr/bin/rdcd; mkdir /run/tree; mount --bind "$2" /run/tree`, binary, n.host.Root)
	return n
}

func (n *clusterNode) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// makeCgroups makes a group below the test's own in each hierarchy, and removes it with all that is made in it.
func (n *clusterNode) makeCgroups() {
	self, err := procfs.Self()
	n.must(err)
	groups, err := self.Cgroups()
	n.must(err)
	for _, group := range groups {
		if len(group.Controllers) == 0 {
			continue
		}
		parent := filepath.Join("/sys/fs/cgroup", strings.TrimPrefix(strings.Join(group.Controllers, ","), "name="), group.Path)
		dir, err := os.MkdirTemp(parent, "rdcd-test")
		n.must(errors.Join(err, os.Chmod(dir, 0o755)))
		n.t.Cleanup(func() { testenv.Eventually(n.t, func() error { return removeCgroup(dir) }) })
		for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(parent, name)); err == nil {
				n.must(os.WriteFile(filepath.Join(dir, name), value, 0o644))
			}
		}
		n.cgroups = append(n.cgroups, dir)
	}
}

func removeCgroup(top string) error {
	var dirs []string
	err := filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return err
	})
	for _, dir := range slices.Backward(dirs) {
		err = errors.Join(err, os.Remove(dir))
	}
	return err
}

func (n *clusterNode) inCgroups(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-ec", `for dir in $GROUPS_TO_JOIN; do echo $$ >"$dir/cgroup.procs"; done; exec "$@"`, "sh"}, argv...)...)
	cmd.Env = []string{"PATH=/opt/slurm/bin:/opt/slurm/sbin:/usr/sbin:/usr/bin:/sbin:/bin", "GROUPS_TO_JOIN=" + strings.Join(n.cgroups, " ")}
	cmd.WaitDelay = time.Second
	return cmd
}

// try runs a shell script on the node.
func (n *clusterNode) try(script string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	enter := []string{"nsenter", "--target", fmt.Sprint(n.holder), "--mount", "--net", "--uts", "--cgroup", fmt.Sprintf("--pid=/proc/%d/ns/pid_for_children", n.holder)}
	out, err := n.inCgroups(ctx, slices.Concat(enter, []string{"sh", "-ec", "cd /run\n" + script, "sh"}, args)...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w: %s", script, err, out)
	}
	return strings.TrimSpace(string(out)), err
}

func (n *clusterNode) sh(script string, args ...string) string {
	n.t.Helper()
	out, err := n.try(script, args...)
	n.must(err)
	return out
}

// await waits until a script prints a text.
func (n *clusterNode) await(want, script string) {
	n.t.Helper()
	testenv.Eventually(n.t, func() error {
		got, err := n.try(script)
		if err == nil && !strings.Contains(got, want) {
			err = fmt.Errorf("%s prints %q, want %q", script, got, want)
		}
		return err
	})
}

func (n *clusterNode) write(path, content string) {
	n.t.Helper()
	n.sh(`mkdir -p "$(dirname "$1")"; printf %s "$2" >"$1"`, path, content)
}

// share makes a directory of the node show in the daemon's host root, and returns it as seen from outside.
func (n *clusterNode) share(dir string) string {
	n.t.Helper()
	n.sh(`mkdir -p "$1" "/run/tree$1"; mount --bind "/run/tree$1" "$1"`, dir)
	return n.host.Root + dir
}

// serve starts a program that runs until the node ends, and shows its log after a failure.
func (n *clusterNode) serve(name, command string) {
	n.t.Helper()
	n.sh(fmt.Sprintf("%s >>/var/log/%s.log 2>&1 </dev/null &", command, name))
	n.t.Cleanup(func() {
		if n.t.Failed() {
			log, _ := n.try(`tail -n 25 "/var/log/$1.log" | cut -c -400`, name)
			n.t.Logf("the end of the log of %s:\n%s", name, log)
		}
	})
}

// useGPU is a script that shows itself in KFD's list, as a process on the GPU with a KFD id would.
func useGPU(kfdID string) string {
	return `read -r pid _ </run/hostproc/self/stat; dir=/run/tree/sys/class/kfd/kfd/proc/$pid
mkdir -p $dir/stats_` + kfdID + `; echo 152 >$dir/stats_` + kfdID + `/cu_occupancy; echo 4096 >$dir/vram_` + kfdID + "\n"
}

// docBlock returns the fenced block of a page under docs/ that holds a text.
func docBlock(t *testing.T, page, text string) string {
	t.Helper()
	for i, block := range strings.Split(packagedText(t, "../docs", page), "```") {
		if _, body, _ := strings.Cut(block, "\n"); i%2 == 1 && strings.Contains(body, text) {
			return body
		}
	}
	t.Fatalf("docs/%s has no block with %q", page, text)
	return ""
}
