package kernels

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/testenv"
)

var update = flag.Bool("update", false, "write the PTX files")

// nvrtc is NVIDIA's compiler as a library. A status of 0 is success.
type nvrtc struct {
	Create  func(program *uintptr, source, name string, headers int32, texts, names uintptr) int32 `sym:"nvrtcCreateProgram"`
	Compile func(program uintptr, count int32, options **byte) int32                               `sym:"nvrtcCompileProgram"`
	PTX     func(program uintptr, text *byte) int32                                                `sym:"nvrtcGetPTX"`
	Log     func(program uintptr, text *byte) int32                                                `sym:"nvrtcGetProgramLog"`
}

// TestThePTXIsCurrent also writes it, for `make generate`. NVRTC's release sets the
// oldest driver that can load the PTX, so .ci/install pins an old one.
func TestThePTXIsCurrent(t *testing.T) {
	testenv.Slow(t)
	library, err := dl.Search{os.Getenv("RDCD_TEST_NVRTC")}.Load("libnvrtc.so.12", 0)
	if err != nil {
		testenv.Missing(t, "the directory of NVRTC 12.0 in RDCD_TEST_NVRTC")
	}
	api, err := dl.Bind[nvrtc](library)
	if err != nil {
		t.Fatal(err)
	}
	for _, major := range []int32{6, 8} {
		var program uintptr
		option := &fmt.Appendf(nil, "--gpu-architecture=compute_%d0\x00", major)[0]
		text := make([]byte, 4<<20)
		if api.Create(&program, Source, "kernels.cu", 0, 0, 0) != 0 || api.Compile(program, 1, &option) != 0 {
			api.Log(program, &text[0])
			t.Fatal(unix.ByteSliceToString(text))
		}
		api.PTX(program, &text[0])
		ptx := unix.ByteSliceToString(text)
		if *update {
			if err := os.WriteFile(fmt.Sprintf("ptx/sm_%d0.ptx", major), []byte(ptx), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if ptx != PTX(major) {
			t.Errorf("the PTX for capability %d is out of date; run `make generate`", major)
		}
	}
}
