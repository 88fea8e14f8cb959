package cli

import (
	"context"
	"fmt"
	"io"
	"path"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	rdcdv1 "github.com/rdcd/rdcd/api/proto/rdcd/v1"
)

func psCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use:   "ps [GPU...]",
		Short: "List the pods, jobs and processes on each GPU",
		Args:  cobra.ArbitraryArgs,
	}, tableOrJSON, func(ctx context.Context, in invocation) error {
		reply, err := in.ListWorkloads(ctx, &rdcdv1.ListWorkloadsRequest{Devices: in.args})
		if err != nil {
			return err
		}
		if in.format == formatTable {
			return writeUseTable(in.cmd.OutOrStdout(), reply)
		}
		reports := make([]useReport, len(reply.GetUses()))
		for i, use := range reply.GetUses() {
			reports[i] = newUseReport(use, reply.GetSimulated())
		}
		return writeJSON(in.cmd.OutOrStdout(), reports, "  ")
	})
}

func writeUseTable(w io.Writer, reply *rdcdv1.ListWorkloadsResponse) error {
	p := newPage(reply.GetSimulated())
	if len(reply.GetUses()) == 0 {
		p.row("No workload is seen on any GPU. `rdcd status` shows what the daemon can see.")
		return p.write(w)
	}
	p.row("GPU", "WORKLOAD", "USER", "ALLOCATED", "PID", "PROCESS", "MEMORY", "UTIL")
	for _, use := range reply.GetUses() {
		lead := []string{deviceLabel(use.GetDevice()), workloadName(use.GetWorkload()), use.GetWorkload().GetUser(), ""}
		if use.GetAllocated() {
			lead[3] = "yes"
		}
		if len(use.GetProcesses()) == 0 {
			p.row(append(lead, "", "", "", "no process")...)
		}
		for _, process := range use.GetProcesses() {
			memory := ""
			if process.MemoryBytes != nil {
				memory = humanize.IBytes(process.GetMemoryBytes())
			}
			p.row(append(lead, fmt.Sprint(process.GetPid()), process.GetName(), memory, utilizationCell(process))...)
		}
	}
	return p.write(w)
}

// utilizationCell marks an estimate with a tilde.
func utilizationCell(p *rdcdv1.Process) string {
	switch {
	case p.Utilization == nil:
		return ""
	case p.GetUtilizationMethod() == "estimated":
		return fmt.Sprintf("~%.0f %%", 100*p.GetUtilization())
	default:
		return fmt.Sprintf("%.0f %%", 100*p.GetUtilization())
	}
}

func workloadName(w *rdcdv1.Workload) string {
	switch {
	case w.GetPod() != "":
		return "pod " + path.Join(w.GetNamespace(), w.GetPod(), w.GetContainer())
	case w.GetJobId() != "":
		return "job " + w.GetJobId()
	default:
		return ""
	}
}

type workloadReport struct {
	Namespace    string `json:"namespace,omitempty"`
	Pod          string `json:"pod,omitempty"`
	Container    string `json:"container,omitempty"`
	JobID        string `json:"job_id,omitempty"`
	JobPartition string `json:"job_partition,omitempty"`
	User         string `json:"user,omitempty"`
}

func newWorkloadReport(w *rdcdv1.Workload) workloadReport {
	return workloadReport{w.GetNamespace(), w.GetPod(), w.GetContainer(), w.GetJobId(), w.GetJobPartition(), w.GetUser()}
}

type useReport struct {
	GPU       uint32  `json:"gpu"`
	PCI       string  `json:"pci"`
	Partition *uint32 `json:"partition,omitempty"`
	workloadReport
	Allocated bool            `json:"allocated"`
	Processes []processReport `json:"processes"`
	Simulated bool            `json:"simulated,omitempty"`
	utilizationReport
	Scheduler string            `json:"scheduler,omitempty"`
	Account   string            `json:"account,omitempty"`
	ArrayID   string            `json:"array_id,omitempty"`
	PodUID    string            `json:"pod_uid,omitempty"`
	PodLabels map[string]string `json:"pod_labels,omitempty"`
}

type utilizationReport struct {
	Utilization *float64 `json:"utilization_ratio,omitempty"`
	Method      string   `json:"utilization_method,omitempty"`
}

type processReport struct {
	PID         uint32  `json:"pid"`
	Name        string  `json:"name,omitempty"`
	MemoryBytes *uint64 `json:"memory_bytes,omitempty"`
	utilizationReport
}

func newUseReport(use *rdcdv1.Use, simulated bool) useReport {
	id := use.GetDevice()
	report := useReport{
		GPU: id.GetGpu(), PCI: id.GetPci(), Partition: partitionOf(id), workloadReport: newWorkloadReport(use.GetWorkload()),
		Allocated: use.GetAllocated(), Processes: []processReport{}, Simulated: simulated,
		utilizationReport: utilizationReport{use.Utilization, use.GetUtilizationMethod()},
		Scheduler:         use.GetScheduler(), Account: use.GetAccount(), ArrayID: use.GetArrayId(), PodUID: use.GetPodUid(), PodLabels: use.GetPodLabels(),
	}
	for _, p := range use.GetProcesses() {
		report.Processes = append(report.Processes, processReport{p.GetPid(), p.GetName(), p.MemoryBytes, utilizationReport{p.Utilization, p.GetUtilizationMethod()}})
	}
	return report
}
