// Package slurm asks a node's own Slurm commands for what a prolog is not told, and drains the node.
package slurm

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// commandTimeout keeps a controller that is down from holding up a job's start.
const commandTimeout = 10 * time.Second

// Node is the Slurm node that this process runs on.
type Node struct {
	Name string
	// dirs are searched for Slurm's commands.
	dirs []string
}

// ThisNode takes the node from slurmd's variables. Slurm gives its scripts no PATH, so its
// commands are also looked for under prefix, beside the calling slurmd, and in the usual places.
func ThisNode(prefix string) Node {
	host, _ := os.Hostname() // Slurm's refusal then names the empty node
	host, _, _ = strings.Cut(host, ".")
	under := func(prefixes ...string) (dirs []string) {
		for _, prefix := range prefixes {
			if prefix != "" {
				dirs = append(dirs, filepath.Join(prefix, "bin"), filepath.Join(prefix, "sbin"))
			}
		}
		return dirs
	}
	dirs := under(prefix, slurmdPrefix())
	dirs = append(dirs, filepath.SplitList(os.Getenv("PATH"))...)
	dirs = append(dirs, under("/usr", "/usr/local", "/opt/slurm")...)
	return Node{Name: cmp.Or(os.Getenv("SLURMD_NODENAME"), host), dirs: dirs}
}

// slurmdPrefix returns where the slurmd among this process's nearest ancestors is installed.
func slurmdPrefix() string {
	pid := os.Getppid()
	for range 4 {
		process, err := procfs.NewProc(pid)
		if err != nil {
			break
		}
		if program, _ := process.Executable(); strings.HasPrefix(filepath.Base(program), "slurm") {
			return filepath.Dir(filepath.Dir(program))
		}
		stat, _ := process.Stat() // there is no process 0
		pid = stat.PPID
	}
	return ""
}

// run returns what a command wrote to both its outputs.
func (n Node) run(ctx context.Context, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	for _, dir := range n.dirs {
		program, err := exec.LookPath(filepath.Join(dir, name))
		if err != nil || !filepath.IsAbs(program) {
			continue
		}
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.WaitDelay = time.Second
		out, err := cmd.CombinedOutput()
		if err != nil {
			return "", fmt.Errorf("%s: %w: %.300s", program, err, bytes.TrimSpace(out))
		}
		return string(out), nil
	}
	return "", fmt.Errorf("%s is not in %s; set --slurm-prefix, or SLURM_PREFIX in /etc/default/rdcd-slurm", name, strings.Join(n.dirs, ":"))
}

// Drain takes the node out of service. One that is out already keeps its reason.
func (n Node) Drain(ctx context.Context, reason string, output io.Writer) error {
	state, _ := n.run(ctx, "sinfo", "--noheader", "--nodes", n.Name, "--format", "%T") // in doubt, drain
	if strings.Contains(state, "drain") || strings.Contains(state, "down") {
		return nil
	}
	out, err := n.run(ctx, "scontrol", "update", "NodeName="+n.Name, "State=DRAIN", "Reason="+reason)
	if err != nil {
		return err
	}
	_, err = io.WriteString(output, out)
	return err
}

// ArrayID asks the controller for an array task's other id, such as 4_0. It is empty for other jobs.
func (n Node) ArrayID(ctx context.Context, jobID string) (string, error) {
	out, err := n.run(ctx, "squeue", "--noheader", "--states", "all", "--jobs", jobID, "--format", "%A %i")
	// The last task has the array's own number, which lists the other tasks too.
	for line := range strings.Lines(out) {
		number, id, _ := strings.Cut(strings.TrimSpace(line), " ")
		if number == jobID && strings.Contains(id, "_") && !strings.Contains(id, "[") {
			return id, nil
		}
	}
	return "", err
}
