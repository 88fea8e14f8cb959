package state

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/metrics"
	"strings"
	"syscall"
	"time"

	bolterrors "go.etcd.io/bbolt/errors"
)

// bbolt trusts its file. A damaged page can make it crash, or loop until memory
// or the stack runs out, and recover catches none of that. So before the daemon
// opens a file, a copy of its own binary checks it, within limits of time and
// memory. The child gets the file as its standard input, prints checkStarted and
// then what is wrong, and exits with 0 if nothing is.

const (
	checkArgument = "--check-state-file"
	checkStarted  = "checking\n"
	checkTimeout  = 20 * time.Second
	// checkBaseBytes is the memory that a check may take, beside twice the file's size.
	checkBaseBytes = 64 << 20

	exitDamaged = 1
	exitLocked  = 3 // the Go runtime crashes with 2
)

// checkInChild returns an error unless bbolt can safely open the file at path.
func checkInChild(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()

	// The child keeps to checkTimeout itself. This one is for a child that cannot.
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout+time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/proc/self/exe", checkArgument)
	cmd.Stdin = f
	cmd.Env = []string{"GOTRACEBACK=none", "GOMAXPROCS=2"}
	output, err := cmd.CombinedOutput()
	_, report, started := strings.Cut(string(output), checkStarted)
	cause, _, _ := strings.Cut(report, "\n")
	switch {
	case err == nil:
		return nil
	case !started || !cmd.ProcessState.Exited():
		return fmt.Errorf("the process that checks it could not run: %w", err)
	case cmd.ProcessState.ExitCode() == exitLocked:
		return errLocked
	default:
		return fmt.Errorf("%w: %.200s", errDamaged, cause)
	}
}

// RunCheckIfChild checks a state file and exits, if this process was started for
// that. Otherwise it returns at once. A program that opens an existing state
// file calls it first in main, or in TestMain.
func RunCheckIfChild() {
	if len(os.Args) != 2 || os.Args[1] != checkArgument {
		return
	}
	fmt.Print(checkStarted)
	err := checkWithinLimits(os.Stdin)
	if err == nil {
		syscall.Exit(0) // under the race detector, os.Exit(0) sleeps for a second
	}
	fmt.Println(err)
	if errors.Is(err, bolterrors.ErrTimeout) {
		os.Exit(exitLocked)
	}
	os.Exit(exitDamaged)
}

// checkWithinLimits may leave the check running: the caller exits.
func checkWithinLimits(f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- checkFile(f, info.Size()) }()

	limit := checkBaseBytes + 2*uint64(info.Size())
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	poll := time.Tick(5 * time.Millisecond)
	timeout := time.After(checkTimeout)
	for {
		select {
		case err := <-done:
			return err
		case <-timeout:
			return fmt.Errorf("checking it takes more than %v", checkTimeout)
		case <-poll:
			metrics.Read(memory)
			if memory[0].Value.Uint64() > limit {
				return fmt.Errorf("checking it takes more than %d MiB of memory", limit>>20)
			}
		}
	}
}
