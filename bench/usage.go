package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// cost is what a process and all its descendants have used.
type cost struct {
	cpu time.Duration
	// wakeUps counts the times that any thread went to sleep.
	wakeUps int64
	// anonymous is the part of resident that no file backs. Both are in bytes.
	resident, anonymous int64
}

// The columns of /proc/PID/stat, counted from the one after the name.
const (
	parentColumn                 = 1
	reapedUserColumn, reapedTick = 13, 10 * time.Millisecond
)

func costOf(root int) (c cost, err error) {
	stats, children := processTable()
	for queue := []int{root}; len(queue) > 0; queue = append(queue[1:], children[queue[0]]...) {
		pid := queue[0]
		// The process's CPU clock counts nanoseconds, where stat counts hundredths of a second.
		cpu, err := readClock(int32(^pid<<3 | 2))
		if stat := stats[pid]; err == nil && stat != nil && stat[0] != "Z" {
			c.cpu += cpu + time.Duration(number(stat[reapedUserColumn])+number(stat[reapedUserColumn+1]))*reapedTick
		} else if pid == root {
			return c, fmt.Errorf("process %d has ended", pid)
		}
		status := fmt.Sprintf("/proc/%d/status", pid)
		c.resident += statusNumber(status, "VmRSS") << 10
		c.anonymous += statusNumber(status, "RssAnon") << 10
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
		for _, thread := range threads {
			c.wakeUps += statusNumber(thread, "voluntary_ctxt_switches")
		}
	}
	return c, nil
}

func processTable() (stats map[int][]string, children map[int][]int) {
	stats, children = map[int][]string{}, map[int][]int{}
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		columns := strings.Fields(string(text)[strings.LastIndexByte(string(text), ')')+1:])
		if len(columns) > reapedUserColumn+1 {
			pid, parent := int(number(filepath.Base(filepath.Dir(path)))), int(number(columns[parentColumn]))
			stats[pid], children[parent] = columns, append(children[parent], pid)
		}
	}
	return stats, children
}

// rates returns the CPU time and wake-ups for each second of work, and the
// memory at its end, of each process tree.
func rates(work func() error, pids ...int) ([]cost, error) {
	costs, start := make([]cost, len(pids)), time.Now()
	for i, pid := range pids {
		var err error
		if costs[i], err = costOf(pid); err != nil {
			return nil, err
		}
	}
	if err := work(); err != nil {
		return nil, err
	}
	seconds := time.Since(start).Seconds()
	for i, pid := range pids {
		after, err := costOf(pid)
		if err != nil {
			return nil, err
		}
		after.cpu = time.Duration(float64(after.cpu-costs[i].cpu) / seconds)
		after.wakeUps = int64(float64(after.wakeUps-costs[i].wakeUps)/seconds + 0.5)
		costs[i] = after
	}
	return costs, nil
}

// rateOver is rates for one tree that is left to itself.
func rateOver(ctx context.Context, span time.Duration, pid int) (cost, error) {
	costs, err := rates(func() error { return sleep(ctx, span) }, pid)
	if err != nil {
		return cost{}, err
	}
	return costs[0], nil
}

func readClock(id int32) (time.Duration, error) {
	var t unix.Timespec
	err := unix.ClockGettime(id, &t)
	return time.Duration(t.Nano()), err
}

func statusNumber(path, key string) int64 {
	text, _ := os.ReadFile(path) // a thread may have ended
	_, rest, _ := strings.Cut(string(text), "\n"+key+":")
	for word := range strings.FieldsSeq(rest) {
		return number(word)
	}
	return 0
}

func number(word string) int64 {
	n, _ := strconv.ParseInt(word, 10, 64) // the kernel wrote it
	return n
}

func loadAverage() string {
	text, _ := os.ReadFile("/proc/loadavg")
	first, _, _ := strings.Cut(string(text), " ")
	return first
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
