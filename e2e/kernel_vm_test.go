package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/testenv"
)

// guestVariable is set for the copy of the test binary that runs in QEMU.
const guestVariable = "RDCD_TEST_GUEST"

// onRealKernel runs body on a real Linux kernel. It boots QEMU with this test
// binary, rdcd and the captures in an initramfs, and there runs the calling
// top-level test again. So body can use every helper of this package. A boot
// takes some seconds: make related checks subtests of one test.
func onRealKernel(t *testing.T, body func()) {
	t.Helper()
	if os.Getenv(guestVariable) != "" {
		body()
		return
	}
	if runtime.GOARCH != "amd64" {
		t.Skip("needs an amd64 machine")
	}
	qemu := testenv.Program(t, "qemu-system-x86_64")
	image := kernelFile(t, "boot/vmlinuz-*")
	initramfs := buildInitramfs(t)

	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	commandLine := "console=ttyS0 loglevel=1 panic=-1 mitigations=off " + guestVariable + "=1 RDCD_TEST_BINARY=/rdcd RDCD_TEST_STRICT=1" +
		" -- -test.v -test.timeout=6m -test.run=^" + t.Name() + "$"
	console, err := exec.CommandContext(ctx, qemu, "-accel", "tcg", "-cpu", "max", "-m", "1024", "-nic", "none",
		"-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", image, "-initrd", initramfs, "-append", commandLine).CombinedOutput()
	output := strings.ReplaceAll(string(console), "\r", "")
	t.Logf("the guest's console:\n%s", output)
	if err != nil {
		t.Fatalf("QEMU: %v", err)
	}
	if !strings.Contains(output, "--- PASS: "+t.Name()+" ") || !strings.Contains(output, "guest exit status 0\n") {
		t.Fatal("the test did not pass in the guest")
	}
}

// kernelFile finds a file of the Debian kernel packages that .ci/install unpacks.
func kernelFile(t *testing.T, pattern string) string {
	t.Helper()
	dir := os.Getenv("RDCD_TEST_KERNEL")
	paths, _ := filepath.Glob(filepath.Join(dir, pattern))
	if dir == "" || len(paths) == 0 {
		testenv.Missing(t, "a kernel and its headers in RDCD_TEST_KERNEL, which .ci/install sets")
	}
	return paths[0]
}

func buildKernelModule(t *testing.T) string {
	t.Helper()
	testenv.Program(t, "cc")
	dir := t.TempDir()
	testenv.Run(t, "cp", "testdata/kernel/fakegpu.c", "testdata/kernel/Kbuild", dir)
	testenv.Run(t, "make", "-C", kernelFile(t, "usr/src/linux-headers-*-amd64"), "M="+dir, "modules")
	return filepath.Join(dir, "fakegpu.ko")
}

var libraryPath = regexp.MustCompile(`(/\S+) \(0x`)

func buildInitramfs(t *testing.T) string {
	t.Helper()
	testenv.Program(t, "cpio")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	captures := testenv.Shared(t, "data")
	// Each path in the guest, with its source.
	files := map[string]string{
		"init":        "testdata/kernel/init",
		"bin/busybox": testenv.Program(t, "busybox"),
		"fakegpu.ko":  buildKernelModule(t),
		"e2e.test":    self,
		"rdcd":        binary,
		captures:      captures,
	}
	for _, program := range []string{self, binary, files["bin/busybox"]} {
		listing, _ := exec.CommandContext(t.Context(), "ldd", program).Output() // fails for a static program
		for _, match := range libraryPath.FindAllStringSubmatch(string(listing), -1) {
			files[match[1]] = match[1]
		}
	}
	root := t.TempDir()
	for name, from := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		testenv.Run(t, "cp", "-RL", "--no-preserve=mode", from, path)
	}
	archive := filepath.Join(t.TempDir(), "initramfs")
	testenv.Run(t, "sh", "-c", `cd "$1" && chmod -R 755 . && find . | cpio --quiet -o -H newc -R 0:0 >"$2"`, "sh", root, archive)
	return archive
}
