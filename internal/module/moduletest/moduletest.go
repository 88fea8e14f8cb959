// Package moduletest builds a ROCm root that holds C doubles of librdc_rocp.so,
// libamd_smi and librdc_bootstrap. The module has the quirks of a chosen
// release, records its calls, and misbehaves on request.
package moduletest

import (
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/testenv"
)

//go:embed c
var sources embed.FS

// Options say what to build.
type Options struct {
	// Release is 100 times the major version of ROCm plus the minor: 602, 700,
	// 714. Zero means 700.
	Release int
	// Other builds libother.so instead: a module with none of AMD's quirks,
	// which offers the fields 2, 300 and 806.
	Other bool
	// Devices are what the doubles see. Those without a KFD node are not GPUs to them.
	Devices []device.Device
	// KFDInfoFails names the device of which AMD SMI cannot read the KFD id.
	KFDInfoFails device.Key
	// SMIStatus is the answer of amdsmi_init.
	SMIStatus          int
	NoSMI, NoBootstrap bool
	// Without is a symbol that the module lacks.
	Without string
}

// Root is a ROCm root that lasts as long as its test.
type Root struct {
	// Path is the root, and Module and SMI are files in it.
	Path, Module, SMI string
	t                 testing.TB
}

// Build makes a root. It needs a C compiler.
func Build(t testing.TB, o Options) *Root {
	t.Helper()
	r := &Root{Path: t.TempDir(), t: t}
	lib := filepath.Join(r.Path, "lib")
	r.Module = filepath.Join(lib, "rdc", "librdc_rocp.so.1")
	r.SMI = filepath.Join(lib, "libamd_smi.so.26")
	release := cmp.Or(o.Release, 700)
	if o.Other {
		release = 0
		r.Module = filepath.Join(lib, "rdc", "libother.so")
	}
	r.Write("release", strconv.Itoa(release))
	r.Write("smi_status", strconv.Itoa(o.SMIStatus))
	r.SetDevices(o.Devices, o.KFDInfoFails)

	if !o.NoBootstrap {
		compile(t, filepath.Join(lib, "librdc_bootstrap.so.1"), "bootstrap.c")
	}
	flags := []string{"-pthread", "-Wl,-z,lazy", "-Wl,-rpath,$ORIGIN/.."}
	if !o.NoSMI {
		compile(t, r.SMI, "smi.c", "-Wl,-soname,libamd_smi.so.26")
		flags = append(flags, "-Wl,--no-as-needed", "-l:libamd_smi.so.26")
	}
	if o.Without != "" {
		flags = append(flags, "-D"+o.Without+"=renamed")
	}
	compile(t, r.Module, "module.c", flags...)
	return r
}

// compiled keeps each library's bytes by its source and flags.
var compiled sync.Map

func compile(t testing.TB, path, source string, flags ...string) {
	t.Helper()
	key := fmt.Sprint(source, flags)
	if library, ok := compiled.Load(key); ok {
		write(t, path, library.([]byte))
		return
	}
	args := []string{filepath.Join(Sources(t), source), "-L" + filepath.Dir(filepath.Dir(path))}
	testenv.CompileLibrary(t, path, slices.Concat(args, flags, []string{"-ldl"})...)
	library, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	compiled.Store(key, library)
}

// Sources returns a directory with the C sources. Among them, abi.h declares the ABI.
func Sources(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	files, err := fs.Sub(sources, "c")
	if err == nil {
		err = os.CopyFS(dir, files)
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// write replaces a file in one step, since a double may be reading it.
func write(t testing.TB, path string, content []byte) {
	t.Helper()
	err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path+"~", content, 0o644), os.Rename(path+"~", path))
	if err != nil {
		t.Fatal(err)
	}
}

// Write sets the content of a file in the root. The module reads three: hsa_fails (1),
// and hang_node and sdk_lacks_node (the KFD node of a GPU).
func (r *Root) Write(name, content string) {
	r.t.Helper()
	write(r.t, filepath.Join(r.Path, name), []byte(content))
}

// SetDevices changes what the doubles see when they are next loaded.
func (r *Root) SetDevices(devices []device.Device, kfdInfoFails device.Key) {
	r.t.Helper()
	devices = slices.DeleteFunc(slices.Clone(devices), func(d device.Device) bool { return !d.KFDNode.Known })
	slices.SortFunc(devices, func(a, b device.Device) int { return a.Compare(b.Key) })
	var text strings.Builder
	socket := -1
	for i, d := range devices {
		if i == 0 || d.PCI != devices[i-1].PCI {
			socket++
		}
		bdf := uint64(d.PCI.Domain)<<32 | uint64(max(d.Partition, 0))<<28 | uint64(d.PCI.Bus)<<8 | uint64(d.PCI.Device)<<3 | uint64(d.PCI.Function)
		fails := 0
		if d.Key == kfdInfoFails {
			fails = 1
		}
		fmt.Fprintln(&text, socket, d.KFDNode.Value, cmp.Or(d.KFDGPUID, 60000+d.KFDNode.Value), fails, bdf)
	}
	r.Write("gpus", text.String())
}

// Fault makes one call misbehave from now on, in running processes too.
//
// The calls are load, init, query, get, watch, unwatch and destroy. Each can
// segfault, abort, exit, hang, leak, print, fork (and then hang) or answer
// status=N. A query can give garbage. A get can be slow; refuse its counters;
// give garbage, or five as a true value; and call back from another thread,
// late, with an overcount, or with null.
func (r *Root) Fault(call, fault string) {
	r.t.Helper()
	r.Write("fault", call+" "+fault)
}

// Heal ends the fault.
func (r *Root) Heal() {
	r.t.Helper()
	r.Write("fault", "")
}

// Calls returns the recorded lines that begin with prefix, such as "init 0",
// "env NAME=VALUE", "forked PID", and "get COUNT INDEX:FIELD" with the first pair.
func (r *Root) Calls(prefix string) (calls []string) {
	text, _ := os.ReadFile(filepath.Join(r.Path, "calls")) // absent until the first call
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, prefix) {
			calls = append(calls, strings.TrimSpace(line))
		}
	}
	return calls
}

// Value is the true value of a field on a device, in the catalogue's unit.
func Value(d device.Device, id field.ID) float64 {
	return 1000*float64(d.KFDNode.Value) + float64(id)
}
