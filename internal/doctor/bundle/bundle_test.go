package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/testenv"
)

const gpuDir = "sys/devices/pci/0000:0c:00.0/"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// roundTrip saves a bundle of a host and reads it back.
func roundTrip(t *testing.T, root string, report Report) (tree, manifest) {
	t.Helper()
	capture, err := Take(t.Context(), root, nil)
	must(t, err)
	name := filepath.Join(t.TempDir(), "node.tar.gz")
	must(t, capture.Save(name, report))
	saved, err := os.ReadFile(name)
	must(t, err)
	entries, err := readCompressed(bytes.NewReader(saved))
	must(t, err)
	var m manifest
	must(t, json.Unmarshal([]byte(entries[manifestName].data), &m))
	return entries, m
}

func TestIdentifiersAreReplacedAndStillJoin(t *testing.T) {
	const id, hive = uint64(0x0abcdef012345678), uint64(0xfedcba9876543210)
	host := amdgputest.NewHost(t)
	host.AddGPU("0000:0c:00.0", amdgputest.MI300X(), amdgputest.Files{
		"unique_id": fmt.Sprintf("%016x\n\x00\x00", id), "serial_number": "692251001124\n",
		"xgmi_hive_info/xgmi_hive_id": fmt.Sprintln(hive), "xgmi_device_id": fmt.Sprintln(id),
	})
	host.AddGPU("0000:2c:00.0", amdgputest.Files{"unique_id": "0000000000000000\n", "serial_number": "\n"})
	const node = "sys/class/kfd/kfd/topology/nodes/1/properties"
	host.Write(node, fmt.Sprintf("simd_count 4\nhive_id %d\nunique_id %d\nnum_xcc 8\n", hive, id))
	host.Write("proc/sys/kernel/osrelease", "6.8.0-Tesla7\n")
	text := fmt.Sprintf("GPU-%016X %d %x 692251001124 GPU-8f3c2a10-1b2c-4d5e-8f90-a1b2c3d4e5f6 1654 "+
		"tesla7.lab.example /home/ada/rocm /scratch/grace-build/lib tesla77", id, id, hive)
	entries, _ := roundTrip(t, host.Root, Report{
		Text: text, JSON: `{"tesla7": 1654, "detail": "` + text + `"}`,
		Private: Private{Serials: []string{"1654"}, Hosts: []string{"tesla7.lab.example"}, Users: []string{"grace"}},
	})

	const scrubbed = "GPU-1d00000000000002 2089670227099910146 1d00000000000001 SERIAL-1 GPU-UUID-1 SERIAL-2 " +
		"HOST /home/USER/rocm /scratch/USER-build/lib tesla77"
	for name, want := range map[string]string{
		gpuDir + "unique_id":                     "1d00000000000002\n",
		gpuDir + "xgmi_device_id":                "2089670227099910146\n",
		gpuDir + "xgmi_hive_info/xgmi_hive_id":   "2089670227099910145\n",
		gpuDir + "serial_number":                 "SERIAL-1\n",
		node:                                     "simd_count 4\nhive_id 2089670227099910145\nunique_id 2089670227099910146\nnum_xcc 8\n",
		"sys/devices/pci/0000:2c:00.0/unique_id": "0000000000000000\n",
		"proc/sys/kernel/osrelease":              "6.8.0-HOST\n",
		textReportName:                           scrubbed,
		jsonReportName:                           `{"tesla7": 1654, "detail": "` + scrubbed + `"}`,
	} {
		if got := entries[name].data; got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestFilesThatDisturbAreNeverRead(t *testing.T) {
	host := amdgputest.NewHost(t)
	awake := host.AddGPU("0000:0c:00.0", amdgputest.MI300X(), amdgputest.Files{"xgmi_error": "1\n", "pcie_bw": "1 2 3\n"})
	asleep := host.AddGPU("0000:2c:00.0", amdgputest.Radeon(), amdgputest.Files{"power/runtime_status": "suspended\n"})
	// Reading any of these would show as a file without an answer.
	awake.Block("xgmi_error")
	awake.Block("pcie_bw")
	for _, name := range []string{"gpu_metrics", "pp_dpm_sclk", "current_link_speed", amdgputest.Hwmon + "temp1_input"} {
		asleep.Block(name)
	}
	entries, m := roundTrip(t, host.Root, Report{})
	for name, why := range m.Unread {
		if _, kept := entries[name]; kept || why != errAsleep.Error() || !strings.Contains(name, "2c:00.0") {
			t.Errorf("%s: %s", name, why)
		}
	}
	if len(m.Unread) != 8 || entries["sys/devices/pci/0000:2c:00.0/mem_info_vram_used"].data != "16777216\n" {
		t.Errorf("want the sleeping GPU's memory use, and its 8 sensor files unread: %v", m.Unread)
	}
}

func TestAFileThatBlocksIsNotedAndReplaysAsAFailure(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	host := amdgputest.NewHost(t)
	gpu := host.AddGPU("0000:0c:00.0", amdgputest.MI300X(), amdgputest.Files{"ras/gpu_vram_bad_pages": "", "pp_dpm_sclk": "0: 500Mhz\n"})
	gpu.Block("ras/gpu_vram_bad_pages")
	must(t, os.Symlink(filepath.Join(t.TempDir(), "outside"), gpu.Path("uevent")))
	must(t, os.Symlink(gpu.Path("device"), gpu.Path("subsystem_device")))
	entries, m := roundTrip(t, host.Root, Report{})
	const pages = gpuDir + "ras/gpu_vram_bad_pages"
	if e, ok := entries[pages]; !ok || e.kind != directory || m.Unread[pages] != errStuck.Error() {
		t.Errorf("the blocked file is %+v, with %v", e, m.Unread)
	}
	for name, want := range map[string]entry{
		gpuDir + "pp_dpm_sclk":             {file, "0: 500Mhz\n"},
		gpuDir + "subsystem_device":        {link, "device"},
		gpuDir + "uevent":                  {},
		"sys/bus/pci/devices/0000:0c:00.0": {link, "../../../devices/pci/0000:0c:00.0"},
	} {
		if entries[name] != want {
			t.Errorf("%s is %+v, want %+v", name, entries[name], want)
		}
	}
}

func TestAFailedSaveLeavesTheOldFileAndNoDraft(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "node.tar.gz")
	must(t, os.WriteFile(name, []byte("old"), 0o644))
	unwritable := &Capture{entries: tree{"sys/a\x00b": {kind: file}}}
	if err := unwritable.Save(name, Report{}); err == nil {
		t.Fatal("a name that tar cannot hold was saved")
	}
	left, _ := os.ReadDir(dir)
	if old, _ := os.ReadFile(name); string(old) != "old" || len(left) != 1 {
		t.Errorf("the file holds %q, and the directory %v", old, left)
	}
}

type member struct {
	flag       byte
	name, data string
}

func plainTar(t testing.TB, members ...member) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, m := range members {
		header := &tar.Header{Typeflag: m.flag, Name: m.name, Linkname: m.data}
		if m.flag == tar.TypeReg {
			header.Linkname, header.Size = "", int64(len(m.data))
		}
		must(t, w.WriteHeader(header))
		_, err := w.Write([]byte(m.data)[:header.Size])
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

func zip(t testing.TB, plain []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, err := w.Write(plain)
	must(t, err)
	must(t, w.Close())
	return out.Bytes()
}

func TestUnsoundArchivesAreRefusedWithNothingLeftBehind(t *testing.T) {
	sys := member{tar.TypeReg, "./sys/a", "1"}
	with := func(members ...member) []byte { return zip(t, plainTar(t, append(members, sys)...)) }
	var deep []member
	for i := range 250 {
		deep = append(deep, member{tar.TypeDir, fmt.Sprint(i, strings.Repeat("/d", 450)), ""})
	}
	const endOfArchive = 1024
	largest := plainTar(t, member{tar.TypeReg, "x", string(make([]byte, maxFileBytes))})
	large := bytes.Repeat(zip(t, largest[:len(largest)-endOfArchive]), maxTotalBytes/maxFileBytes+1)
	whole := with()
	flipped := bytes.Clone(whole)
	flipped[len(flipped)-6] ^= 1

	name, temp := filepath.Join(t.TempDir(), "a.tar.gz"), t.TempDir()
	t.Setenv("TMPDIR", temp)
	for _, c := range []struct {
		archive []byte
		want    string
	}{
		{with(member{tar.TypeReg, "sys/../../x", ""}), "outside the archive"},
		{with(member{tar.TypeReg, "/x", ""}), "outside the archive"},
		{with(member{tar.TypeSymlink, "sys/l", "/"}), "link that leaves"},
		{with(member{tar.TypeSymlink, "sys/l", "../.."}), "link that leaves"},
		{with(member{tar.TypeSymlink, "sys/l", ".."}, member{tar.TypeSymlink, "sys/l/m", ".."}), "below a link"},
		{with(member{tar.TypeSymlink, "sys/l/m", ".."}, member{tar.TypeSymlink, "sys/l", ".."}), "occurs twice"},
		{with(member{tar.TypeLink, "sys/l", "sys/a"}), "no file, directory or symbolic link"},
		{with(member{tar.TypeFifo, "sys/f", ""}), "no file, directory or symbolic link"},
		{with(member{tar.TypeReg, strings.Repeat("d/", 600) + "x", ""}), "limit of 1024 bytes"},
		{with(member{tar.TypeReg, strings.Repeat("n", 300), ""}), "name too long"},
		{with(member{tar.TypeReg, "x", string(make([]byte, maxFileBytes+1))}), "limit of 8 MiB"},
		{large, "limit of 64 MiB"},
		{with(deep...), "limit of 100000 entries"},
		{with(member{tar.TypeReg, manifestName, `{"format": 2, "unread": 7}`}), "use a newer rdcd"},
		{with(member{tar.TypeReg, manifestName, `{`}), "damaged"},
		{zip(t, plainTar(t, member{tar.TypeReg, "node/sys/a", ""})), "no sys directory"},
		{whole[:len(whole)/2], "damaged"},
		{flipped, "checksum"},
		{nil, "damaged"},
	} {
		must(t, os.WriteFile(name, c.archive, 0o644))
		if _, _, err := Unpack(name); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		if left, _ := os.ReadDir(temp); len(left) > 0 {
			t.Fatalf("%q left %v", c.want, left)
		}
	}
}

func FuzzNoLinkOfAnAcceptedArchiveLeadsOut(f *testing.F) {
	f.Add(plainTar(f, member{tar.TypeReg, "sys/a/b", "1"}, member{tar.TypeSymlink, "sys/l", "../sys/a"}))
	// Taken as written, the second link would climb from the root.
	f.Add(plainTar(f, member{tar.TypeSymlink, "sys/a/up", "../.."}, member{tar.TypeSymlink, "sys/a/out", "up/.."}))
	f.Fuzz(func(t *testing.T, plain []byte) {
		entries, err := readTar(bytes.NewReader(plain))
		if err != nil {
			return
		}
		root, err := filepath.EvalSymlinks(t.TempDir())
		must(t, err)
		if entries.extract(root) != nil {
			return
		}
		_ = filepath.WalkDir(root, func(name string, _ fs.DirEntry, _ error) error {
			if target, err := filepath.EvalSymlinks(name); err == nil && !strings.HasPrefix(target+"/", root+"/") {
				t.Errorf("%s leads to %s", name, target)
			}
			return nil
		})
	})
}
