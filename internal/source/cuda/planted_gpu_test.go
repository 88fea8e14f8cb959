//go:build gpu

package cuda

import (
	"fmt"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/kernels"
	"github.com/rdcd/rdcd/internal/source/nvml"
	"github.com/rdcd/rdcd/internal/source/probe"
)

// These tests plant faults in a real GPU, by coming between the tests and the driver.

// planter is the real driver, with calls and code that a test may change.
type planter struct {
	kernels.Runtime
	calls kernels.Calls
	edit  func(ptx string) string
	// last is the latest allocation.
	last uint64
}

func newPlanter(t *testing.T) *planter {
	t.Helper()
	opened := Open(Config{}, nil)
	tester, ok := opened.(kernels.Tester)
	if !ok {
		t.Fatal(opened.Describe().Detail)
	}
	_, library, _ := probe.Load[api](nvml.DriverDirs(), probe.Wanted{File: "libcuda.so.1"})
	memory, err := dl.Bind[struct {
		Free func(uint64) status `sym:"cuMemFree_v2"`
	}](library)
	if err != nil {
		t.Fatal(err)
	}
	p := &planter{Runtime: tester.Runtime, calls: *tester.Runtime.Calls(), edit: func(ptx string) string { return ptx }}
	p.calls.Alloc = func(address *uint64, size uint64) status {
		s := p.Runtime.Calls().Alloc(address, size)
		allocated := *address
		p.last = allocated
		t.Cleanup(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			if _, err := p.Open(firstGPU(t)); err == nil {
				memory.Free(allocated)
			}
		})
		return s
	}
	p.calls.LoadModule = func(module *uintptr, code *byte) status {
		edited := append([]byte(p.edit(unix.BytePtrToString(code))), 0)
		return p.Runtime.Calls().LoadModule(module, &edited[0])
	}
	return p
}

func (p *planter) Calls() *kernels.Calls { return &p.calls }

var busID = sync.OnceValue(func() []byte {
	id, _ := exec.Command("nvidia-smi", "-i", "0", "--query-gpu=pci.bus_id", "--format=csv,noheader").Output()
	return id
})

func firstGPU(t *testing.T) device.Address {
	t.Helper()
	address, err := device.ParseAddress(strings.TrimSpace(string(busID())))
	if err != nil {
		t.Fatal(err)
	}
	return address
}

// run returns each test's result, by name.
func (p *planter) run(t *testing.T, load time.Duration) map[source.TestName]source.TestResult {
	t.Helper()
	began, step := time.Now(), ""
	ctx := source.WithProgress(t.Context(), func(progress source.Progress) {
		if progress.Step != step {
			step = progress.Step
			t.Logf("%.2f s: %s", time.Since(began).Seconds(), step)
		}
	})
	results := map[source.TestName]source.TestResult{}
	for _, r := range kernels.Run(ctx, p, source.TestRequest{GPUs: []device.Address{firstGPU(t)}, Load: load})[0].Tests {
		t.Logf("%+v", r)
		results[r.Name] = r
	}
	return results
}

func TestASoundGPUPassesWithNothingPlanted(t *testing.T) {
	for name, r := range newPlanter(t).run(t, 3*time.Second) {
		if r.Outcome != source.Passed {
			t.Errorf("%s: %s", name, r.Detail)
		}
	}
}

func TestOneFlippedBitIsFoundAndLocated(t *testing.T) {
	p := newPlanter(t)
	var checkKernel uintptr
	var flipped uint64
	p.calls.Function = func(function *uintptr, module uintptr, name string) status {
		s := p.Runtime.Calls().Function(function, module, name)
		if name == "check" {
			checkKernel = *function
		}
		return s
	}
	p.calls.Launch = func(function uintptr, x, y, z, tx, ty, tz, shared uint32, stream uintptr, arguments *unsafe.Pointer, extra uintptr) status {
		if function == checkKernel && flipped == 0 {
			var word uint64
			flipped = p.last + 123_456_792
			p.calls.CopyToHost(unsafe.Pointer(&word), flipped, 8)
			word ^= 1 << 37
			p.calls.CopyToDevice(flipped, unsafe.Pointer(&word), 8)
		}
		return p.Runtime.Calls().Launch(function, x, y, z, tx, ty, tz, shared, stream, arguments, extra)
	}
	results := p.run(t, 0)
	want := fmt.Sprintf("1 word is wrong; at address %#x it holds 0x0000002000000000 in place of 0x0000000000000000", flipped)
	if r := results[source.MemoryTest]; r.Outcome != source.TestFailed || r.Detail != want || results[source.ComputeTest].Outcome != source.Passed {
		t.Errorf("want the memory test alone to fail with %q", want)
	}
}

// firstSum finds a kernel's first matrix instruction, and the register of its first sum.
var firstSum = regexp.MustCompile(`mma\.sync\S+ \{(%f\d+),[^;]*;`)

func TestOneWrongProductIsFoundAndLocated(t *testing.T) {
	for kernel, yardstick := range map[string]string{"matrix_exact": "the CPU's", "matrix_random": "the other multiprocessors'"} {
		t.Run(kernel, func(t *testing.T) {
			p := newPlanter(t)
			// Thread 5 on multiprocessor 77 adds 1 to one sum.
			p.edit = func(ptx string) string {
				start := strings.Index(ptx, ".entry "+kernel)
				found := firstSum.FindStringSubmatchIndex(ptx[start:])
				sum, end := ptx[start+found[2]:start+found[3]], start+found[1]
				return ptx[:end] + `{ .reg .pred here; .reg .b32 sm, thread; mov.u32 sm, %smid; mov.u32 thread, %tid.x;
					setp.eq.u32 here, sm, 77; setp.eq.and.u32 here, thread, 5, here; @here add.f32 ` + sum + ", " + sum + ", 0f3F800000; }" + ptx[end:]
			}
			results := p.run(t, 0)
			want := "matrix results differ from " + yardstick + " on multiprocessor 77"
			if r := results[source.ComputeTest]; r.Outcome != source.TestFailed || r.Detail != want || results[source.MemoryTest].Outcome != source.Passed {
				t.Errorf("want the compute test to fail with %q", want)
			}
		})
	}
}
