package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

func devicesCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:     "devices [GPU...]",
		Short:   "List the GPUs and their partitions",
		Example: "  rdcd devices\n  rdcd devices 0 0000:22:00.0 --output json",
		Args:    cobra.ArbitraryArgs,
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		reply, err := in.ListDevices(ctx, &rdcdv1.ListDevicesRequest{Devices: in.args})
		if err != nil {
			return err
		}
		if in.format == formatTable {
			return writeDeviceTable(in.cmd.OutOrStdout(), reply)
		}
		reports := make([]deviceReport, len(reply.GetDevices()))
		for i, d := range reply.GetDevices() {
			reports[i] = newDeviceReport(d, reply.GetSimulated())
		}
		return writeJSON(in.cmd.OutOrStdout(), reports, "  ")
	})
}

func writeDeviceTable(w io.Writer, reply *rdcdv1.ListDevicesResponse) error {
	p := newPage(reply.GetSimulated())
	if len(reply.GetDevices()) == 0 {
		p.row("No GPU has been found. `rdcd status` shows what each source saw.")
		return p.write(w)
	}
	p.row("GPU", "PCI", "NAME", "ARCH", "CUS", "MEMORY", "MODE", "UUID", "SEEN BY", "STATE")
	for _, d := range reply.GetDevices() {
		state := enumWord(d.GetState(), "DEVICE_STATE_")
		memory := ""
		if d.GetProblem() != "" {
			state += ": " + d.GetProblem()
		}
		if d.GetMemoryBytes() > 0 {
			memory = humanize.IBytes(d.GetMemoryBytes())
		}
		modes := slices.DeleteFunc([]string{d.GetComputePartition(), d.GetMemoryPartition()}, func(s string) bool { return s == "" })
		p.row(deviceLabel(d.GetId()), d.GetId().GetPci(), d.GetName(), d.GetArchitecture(), nonZero(d.GetComputeUnits()),
			memory, strings.Join(modes, "/"), d.GetUuid(), strings.Join(d.GetSeenBy(), ","), state)
	}
	return p.write(w)
}

type deviceReport struct {
	GPU              uint32            `json:"gpu"`
	PCI              string            `json:"pci"`
	Partition        *uint32           `json:"partition,omitempty"`
	State            string            `json:"state"`
	Problem          string            `json:"problem,omitempty"`
	SeenBy           []string          `json:"seen_by,omitempty"`
	Vendor           string            `json:"vendor,omitempty"`
	Name             string            `json:"name,omitempty"`
	UUID             string            `json:"uuid,omitempty"`
	Serial           string            `json:"serial,omitempty"`
	PartNumber       string            `json:"part_number,omitempty"`
	Architecture     string            `json:"architecture,omitempty"`
	VBIOS            string            `json:"vbios,omitempty"`
	Driver           string            `json:"driver,omitempty"`
	HiveID           string            `json:"hive_id,omitempty"`
	PCIDeviceID      string            `json:"pci_device_id,omitempty"`
	ComputeUnits     uint32            `json:"compute_units,omitempty"`
	MemoryBytes      uint64            `json:"memory_bytes,omitempty"`
	ComputePartition string            `json:"compute_partition,omitempty"`
	MemoryPartition  string            `json:"memory_partition,omitempty"`
	KFDNode          *uint32           `json:"kfd_node,omitempty"`
	KFDGPUID         uint32            `json:"kfd_gpu_id,omitempty"`
	RenderMinor      *uint32           `json:"render_minor,omitempty"`
	NVIDIAMinor      *uint32           `json:"nvidia_minor,omitempty"`
	MIGInstance      *uint32           `json:"mig_instance,omitempty"`
	Firmware         map[string]string `json:"firmware,omitempty"`
	Simulated        bool              `json:"simulated,omitempty"`
}

func newDeviceReport(d *rdcdv1.Device, simulated bool) deviceReport {
	report := deviceReport{
		GPU: d.GetId().GetGpu(), PCI: d.GetId().GetPci(), Partition: partitionOf(d.GetId()),
		State: enumWord(d.GetState(), "DEVICE_STATE_"), Problem: d.GetProblem(), SeenBy: d.GetSeenBy(),
		Vendor: d.GetVendor(), Name: d.GetName(), UUID: d.GetUuid(), Serial: d.GetSerial(), PartNumber: d.GetPartNumber(),
		Architecture: d.GetArchitecture(), VBIOS: d.GetVbios(), Driver: d.GetDriver(), HiveID: d.GetHiveId(),
		ComputeUnits: d.GetComputeUnits(), MemoryBytes: d.GetMemoryBytes(),
		ComputePartition: d.GetComputePartition(), MemoryPartition: d.GetMemoryPartition(),
		KFDNode: d.KfdNode, KFDGPUID: d.GetKfdGpuId(), RenderMinor: d.RenderMinor, Simulated: simulated,
		NVIDIAMinor: d.NvidiaMinor, MIGInstance: d.MigInstance, Firmware: d.GetFirmware(),
	}
	if d.GetPciDeviceId() != 0 {
		report.PCIDeviceID = fmt.Sprintf("0x%04x", d.GetPciDeviceId())
	}
	return report
}
