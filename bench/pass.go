package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/prometheus/procfs"

	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/amdgpu"
)

const passRounds, passesInRound = 9, 1000

func measurePass(ctx context.Context, l *harness) ([]row, error) {
	root, err := l.capture(ctx, "eight-gpu")
	if err != nil {
		return nil, err
	}
	loop, err := l.compile(ctx, "pread")
	if err != nil {
		return nil, err
	}
	src, stop, err := runAMDGPU(ctx, root)
	if err != nil {
		return nil, err
	}
	defer stop()
	ids, err := field.Select([]string{"default"})
	if err != nil {
		return nil, err
	}
	pairs := changingPairs(ctx, src, ids)
	var samples []source.Sample
	pass := func() { samples, _ = src.Read(ctx, pairs, samples[:0]) } // its faults are values
	files, err := filesReadBy(pass, root)
	if err != nil {
		return nil, err
	}
	beside := func(paths []string) (ours, peer time.Duration, err error) {
		return compareWithLoop(pass, func() *exec.Cmd {
			return exec.CommandContext(ctx, loop, append([]string{fmt.Sprint(passesInRound)}, paths...)...)
		})
	}
	ours, peer, err := beside(files)
	if err != nil {
		return nil, err
	}
	dirs := dirsAbove(files, root)
	oursAgain, sameCalls, err := beside(slices.Concat(files, dirs))
	floor := within(fmt.Sprintf("the same, if C also checks the %d directories", len(dirs)), oursAgain, sameCalls, 0)
	floor.goal, floor.verdict = "", ""
	return []row{within(fmt.Sprintf("one pass, %d pairs from %d files: CPU", len(pairs), len(files)), ours, peer, 1.5), floor}, err
}

// dirsAbove returns the open directories that hold the files. A pass checks each
// for replaced files.
func dirsAbove(files []string, root string) []string {
	return slices.DeleteFunc(openPaths(root), func(path string) bool {
		return !slices.ContainsFunc(files, func(file string) bool { return strings.HasPrefix(file, path+"/") })
	})
}

// openPaths lists what this process has open below root.
func openPaths(root string) (paths []string) {
	self, err := procfs.Self()
	if err != nil {
		return nil
	}
	targets, _ := self.FileDescriptorTargets() // it fails only without /proc
	for _, path := range targets {
		if strings.HasPrefix(path, root) && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// runAMDGPU returns a source that has found the GPUs of a host.
func runAMDGPU(ctx context.Context, root string) (src *amdgpu.Source, stop func(), err error) {
	src = amdgpu.New(root, zap.NewNop())
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { src.Run(ctx, func() {}) })
	stop = func() { cancel(); running.Wait() }
	if err = sleep(ctx, time.Second); err == nil && src.Describe().State != source.Ready {
		err = fmt.Errorf("no GPU was found in %s", root)
	}
	if err != nil {
		stop()
	}
	return src, stop, err
}

// changingPairs are those that the engine would ask for at every interval: no
// constant, no expensive field, and none that the GPU lacks.
func changingPairs(ctx context.Context, src source.Source, ids []field.ID) (pairs []source.Pair) {
	d := src.Describe()
	offered := map[field.ID]bool{}
	for _, id := range d.Fields {
		offered[id] = d.MinIntervals[id] == 0
	}
	for _, gpu := range d.Devices {
		for _, id := range ids {
			if f, _ := field.ByID(id); offered[id] && f.Kind != field.Constant && f.Interval == 0 {
				pairs = append(pairs, source.Pair{Device: gpu.Key, Field: id})
			}
		}
	}
	samples, _ := src.Read(ctx, pairs, nil) // its faults are values
	pairs = pairs[:0]
	for _, s := range samples {
		if s.Value.Present() || s.Value.Reason() != source.Unsupported {
			pairs = append(pairs, s.Pair)
		}
	}
	return pairs
}

// compareWithLoop takes turns with a C loop that prints its CPU nanoseconds for a
// pass, and returns the median of each.
func compareWithLoop(pass func(), loop func() *exec.Cmd) (ours, peer time.Duration, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var own, other []time.Duration
	for range passRounds {
		start, _ := readClock(unix.CLOCK_THREAD_CPUTIME_ID) // cannot fail for this clock
		for range passesInRound {
			pass()
		}
		end, _ := readClock(unix.CLOCK_THREAD_CPUTIME_ID)
		text, err := output(loop())
		if err != nil {
			return 0, 0, err
		}
		took, err := time.ParseDuration(text + "ns")
		if err != nil {
			return 0, 0, err
		}
		own = append(own, (end-start)/passesInRound)
		other = append(other, took)
	}
	return median(own), median(other), nil
}

// filesReadBy asks the kernel which of the open files below root a pass reads.
// Only those that every one of several passes reads count, since a scan may overlap one.
func filesReadBy(pass func(), root string) (files []string, err error) {
	const passes = 5
	events, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, err
	}
	defer unix.Close(events)
	paths := map[uint32]string{}
	for _, path := range openPaths(root) {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			watch, err := unix.InotifyAddWatch(events, path, unix.IN_ACCESS)
			if err != nil {
				return nil, err
			}
			paths[uint32(watch)] = path
		}
	}
	reads := map[uint32]int{}
	buffer := make([]byte, 1<<20)
	for range passes {
		pass()
	}
	n, err := unix.Read(events, buffer)
	for at := 0; at < n; at += unix.SizeofInotifyEvent {
		watch := binary.NativeEndian.Uint32(buffer[at:])
		reads[watch]++
		if reads[watch] == passes {
			files = append(files, paths[watch])
		}
	}
	return files, err
}
