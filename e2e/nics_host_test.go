package e2e

import (
	endian "encoding/binary"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/testenv"
)

// treeHost is a host with a whole PCI tree. Its addresses have no domain.
type treeHost struct {
	*amdgputest.Host
	t *testing.T
	// dirs has each function's directory, below the root.
	dirs map[string]string
	gpus map[string]*amdgputest.GPU
}

func newTreeHost(t *testing.T) *treeHost {
	h := &treeHost{Host: amdgputest.NewHost(t), t: t, dirs: map[string]string{"": "sys/devices/pci0000:00"}, gpus: map[string]*amdgputest.GPU{}}
	h.Write("dev/kmsg", "")
	return h
}

// link points one path below the root at another, as sysfs does: the link ends in its target's name.
func (h *treeHost) link(name, target string) {
	h.t.Helper()
	full := filepath.Join(h.Root, name)
	relative, err := filepath.Rel(filepath.Dir(name), filepath.Dir(target))
	if err == nil {
		err = os.MkdirAll(filepath.Dir(full), 0o755)
	}
	if err == nil {
		_ = os.Remove(full) // there is seldom one
		err = os.Symlink(relative+"/"+filepath.Base(target), full)
	}
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *treeHost) set(address, file, content string) {
	h.Write(filepath.Join(h.dirs[address], file), content+"\n")
}

// add adds a function whose link is x16 at 32 GT/s.
func (h *treeHost) add(address, parent string, isGPU bool) {
	h.dirs[address] = filepath.Join(h.dirs[parent], "0000:"+address)
	if isGPU {
		h.gpus[address] = h.AddGPU("0000:"+address, healthyFiles())
		h.link(h.dirs[address], "sys/devices/pci/0000:"+address)
	}
	h.link("sys/bus/pci/devices/0000:"+address, h.dirs[address])
	h.setMode(address, "max", "16", "32")
	h.setMode(address, "current", "16", "32")
	h.set(address, "numa_node", "0")
	h.setErrors(address, 0)
}

func (h *treeHost) setMode(address, which, lanes, gigatransfers string) {
	h.set(address, which+"_link_width", lanes)
	h.set(address, which+"_link_speed", gigatransfers+".0 GT/s PCIe")
}

func (h *treeHost) setErrors(address string, corrected int) {
	h.set(address, "aer_dev_correctable", fmt.Sprintf("RxErr %d\nBadTLP 0\nTOTAL_ERR_COR %[1]d", corrected))
	h.set(address, "aer_dev_nonfatal", "DLP 0\nTOTAL_ERR_NONFATAL 0")
	h.set(address, "aer_dev_fatal", "DLP 0\nTOTAL_ERR_FATAL 0")
}

// setACS writes a configuration space in which ACS is the second extended capability.
func (h *treeHost) setACS(address string, control uint16) {
	config := make([]byte, 4096)
	endian.LittleEndian.PutUint32(config[0x100:], 0x148<<20|0x0001)
	endian.LittleEndian.PutUint32(config[0x148:], 0x000d)
	endian.LittleEndian.PutUint16(config[0x14e:], control)
	h.Write(filepath.Join(h.dirs[address], "config"), string(config))
}

// addPort gives a function an RDMA device with one port that is up.
func (h *treeHost) addPort(address, name string) {
	dir := filepath.Join(h.dirs[address], "infiniband", name)
	h.Write(dir+"/hca_type", "MT4129\n")
	h.link(dir+"/device", h.dirs[address])
	h.link(h.dirs[address]+"/driver", "sys/bus/pci/drivers/mlx5_core")
	h.link("sys/class/infiniband/"+name, dir)
	h.setPort(name, "link_layer", "InfiniBand")
	h.setPort(name, "state", "4: ACTIVE")
	h.setPort(name, "rate", "400 Gb/sec (4X NDR)")
	for _, counter := range []string{"link_downed", "symbol_error", "port_rcv_data", "port_xmit_data"} {
		h.setPort(name, "counters/"+counter, "0")
	}
}

func (h *treeHost) setPort(name, file, content string) {
	h.Write(filepath.Join("sys/class/infiniband", name, "ports/1", file), content+"\n")
}

func (h *treeHost) logKernel(sequence int, text string) {
	h.t.Helper()
	log, err := os.OpenFile(filepath.Join(h.Root, "dev/kmsg"), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		h.t.Fatal(err)
	}
	defer log.Close()
	fmt.Fprintf(log, "3,%d,%d,-;%s\n", sequence, 1000*sequence, text)
}

// railHost has GPUs 0 and 1, each on a switch with its own port, mlx5_0 and mlx5_1. The port
// spare, beside GPU 1, has no cable, and the port storage has a root port to itself.
func railHost(t *testing.T) *treeHost {
	h := newTreeHost(t)
	for i, n := range []string{"1", "2"} {
		h.add(n+"0:01.0", "", false)
		h.add(n+"1:00.0", n+"0:01.0", false)
		h.add(n+"2:00.0", n+"1:00.0", false)
		h.add(n+"2:01.0", n+"1:00.0", false)
		h.add(n+"3:00.0", n+"2:00.0", true)
		h.add(n+"4:00.0", n+"2:01.0", false)
		h.addPort(n+"4:00.0", fmt.Sprint("mlx5_", i))
	}
	h.add("24:00.1", "22:01.0", false)
	h.addPort("24:00.1", "spare")
	h.setPort("spare", "state", "1: DOWN")
	h.add("30:01.0", "", false)
	h.add("31:00.0", "30:01.0", false)
	h.addPort("31:00.0", "storage")
	h.setPort("storage", "rate", "100 Gb/sec (4X EDR)")
	return h
}

// capturedTreeHost has the tree of an 8 × H100 host. Its GPUs are amdgpu's, which need no library.
// Each port is named by its address.
func capturedTreeHost(t *testing.T) *treeHost {
	file, err := os.Open(testenv.Shared(t, "data", "fabric", "pci-h100-8x.tsv"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.Comma = '\t'
	rows, err := reader.ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	h := newTreeHost(t)
	for _, row := range rows[1:] {
		address, parent, numa, driver := row[0], row[1], row[5], row[7]
		h.add(address, parent, driver == "nvidia")
		h.set(address, "numa_node", numa)
		h.setMode(address, "max", row[9], row[8])
		h.setMode(address, "current", row[11], row[10])
		if control, err := strconv.ParseUint(row[12], 0, 16); err == nil {
			h.setACS(address, uint16(control))
		}
		if driver == "mlx5_core" {
			h.addPort(address, "nic"+strings.NewReplacer(":", "", ".", "").Replace(address))
		}
	}
	return h
}
