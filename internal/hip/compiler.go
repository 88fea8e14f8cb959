package hip

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/source"
	"github.com/rdcd/rdcd/internal/source/kernels"
	"github.com/rdcd/rdcd/internal/source/probe"
	"github.com/rdcd/rdcd/internal/source/rocm"
)

// rtcAPI is hiprtc. A status of 0 is success.
type rtcAPI struct {
	Create   func(program *uintptr, source, name string, headers int32, texts, names uintptr) int32 `sym:"hiprtcCreateProgram"`
	Compile  func(program uintptr, count int32, options **byte) int32                               `sym:"hiprtcCompileProgram"`
	CodeSize func(program uintptr, size *uint64) int32                                              `sym:"hiprtcGetCodeSize"`
	Code     func(program uintptr, code *byte) int32                                                `sym:"hiprtcGetCode"`
	LogSize  func(program uintptr, size *uint64) int32                                              `sym:"hiprtcGetProgramLogSize"`
	Log      func(program uintptr, log *byte) int32                                                 `sym:"hiprtcGetProgramLog"`
}

const (
	maxCodeSize = 64 << 20
	maxLogShown = 400
)

// compiler compiles the test kernels, once for each architecture.
type compiler struct {
	api *rtcAPI
	// targets are those that comgr knows, or nil if it cannot be asked.
	targets []string

	mu   sync.Mutex
	code map[string][]byte
}

// loadCompiler takes hiprtc from HIP itself, where ROCm 5 has it, or else from its own library.
func loadCompiler(c Config, hip *dl.Library) (*compiler, error) {
	api, err := dl.Bind[rtcAPI](hip)
	if err != nil {
		var report source.Library
		api, _, report = probe.Load[rtcAPI](dl.ROCm(c.ROCmPath), probe.Wanted{Name: "hiprtc", File: "libhiprtc.so", IfMissing: install, IfIncomplete: install})
		if api == nil {
			return nil, errors.New(report.Detail)
		}
	}
	return &compiler{api: api, targets: rocm.ComgrTargets(rocm.Config{ROCmPath: c.ROCmPath}), code: map[string][]byte{}}, nil
}

func (c *compiler) compile(architecture string) ([]byte, error) {
	// hiprtc crashes on a target that it does not know.
	if architecture == "" || c.targets != nil && !slices.Contains(c.targets, architecture) {
		return nil, fmt.Errorf("this ROCm cannot compile for the target %q; install a release that supports the GPU", architecture)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if code := c.code[architecture]; code != nil {
		return code, nil
	}
	var program uintptr
	if st := c.api.Create(&program, kernels.Source, "kernels.cu", 0, 0, 0); st != 0 {
		return nil, fmt.Errorf("hiprtcCreateProgram failed with status %d", st)
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	var options []*byte
	for _, option := range []string{"--offload-arch=" + architecture, "-O3"} {
		text := &append([]byte(option), 0)[0]
		pinner.Pin(text)
		options = append(options, text)
	}
	if st := c.api.Compile(program, int32(len(options)), &options[0]); st != 0 {
		log := unix.ByteSliceToString(fetch(program, c.api.LogSize, c.api.Log))
		return nil, fmt.Errorf("hiprtc cannot compile the kernels for %s (status %d): %s", architecture, st, log[:min(len(log), maxLogShown)])
	}
	code := fetch(program, c.api.CodeSize, c.api.Code)
	if code == nil {
		return nil, errors.New("hiprtc gave no code")
	}
	c.code[architecture] = code
	return code, nil
}

// fetch returns a program's code or log, or nil.
func fetch(program uintptr, sizeOf func(uintptr, *uint64) int32, get func(uintptr, *byte) int32) []byte {
	var size uint64
	if sizeOf(program, &size) != 0 || size == 0 || size > maxCodeSize {
		return nil
	}
	content := make([]byte, size+1) // some releases add a terminator
	if get(program, &content[0]) != 0 {
		return nil
	}
	return content
}
