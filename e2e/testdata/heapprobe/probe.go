package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/metrics"
	"syscall"
)

// The chaos run adds this file to cmd/rdcd. On SIGUSR1 it prints the size of the live heap.
func init() {
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		for range asked {
			// A sync.Pool is emptied only by the second collection.
			runtime.GC()
			runtime.GC()
			live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
			metrics.Read(live)
			fmt.Fprintf(os.Stderr, "live heap: %d KiB\n", live[0].Value.Uint64()>>10)
		}
	}()
}
