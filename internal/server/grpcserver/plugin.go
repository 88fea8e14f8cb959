package grpcserver

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdcd/rdcd/api/proto/metricssvc"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/health"
)

// PluginServer tells AMD's Kubernetes device plugin which devices to withdraw.
type PluginServer struct {
	metricssvc.UnimplementedMetricsServiceServer
	listener *listener
	hostRoot string
	devices  func() []device.Slot
	report   func() *health.Report
}

// ListenForPlugin binds the socket that the plugin asks, and makes its folder.
func ListenForPlugin(socket, hostRoot string, devices func() []device.Slot, report func() *health.Report, log *zap.Logger) (*PluginServer, error) {
	bound, err := listenUnix(socket)
	if err != nil {
		return nil, fmt.Errorf("amd-health-socket: %w", err)
	}
	return &PluginServer{listener: newListener(bound, log), hostRoot: hostRoot, devices: devices, report: report}, nil
}

// Close releases the socket.
func (p *PluginServer) Close() { p.listener.closeAll() }

// Serve answers the plugin until ctx ends.
func (p *PluginServer) Serve(ctx context.Context) error {
	server := grpc.NewServer(grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxConcurrentStreams(maxStreams), grpc.ConnectionTimeout(handshakeTimeout))
	metricssvc.RegisterMetricsServiceServer(server, p)
	defer context.AfterFunc(ctx, p.Close)()
	if err := server.Serve(p.listener); ctx.Err() == nil {
		return fmt.Errorf("amd-health-socket: %w", err)
	}
	return nil
}

// List leaves out a GPU of unknown health, which the plugin then judges by itself:
// the protocol has no word for it, and either of its two would be false.
func (p *PluginServer) List(context.Context, *emptypb.Empty) (*metricssvc.GPUStateResponse, error) {
	reply, report, slots, stubs := new(metricssvc.GPUStateResponse), p.report(), p.devices(), p.partitionStubs()
	add := func(g *health.GPU, id, uuid, name string) {
		verdict := "healthy"
		if g.Status == health.Fail {
			verdict = "unhealthy"
		}
		if g.Status != health.Unknown && name != "" {
			reply.GpuState = append(reply.GpuState, &metricssvc.GPUState{Id: id, Uuid: uuid, Health: verdict, Device: name})
		}
	}
	number := 0
	for _, slot := range slots {
		divided := !slot.IsPartition() && slices.ContainsFunc(slots, func(s device.Slot) bool { return s.PCI == slot.PCI && s.IsPartition() })
		if slot.Vendor != device.AMD || divided {
			continue
		}
		name := slot.PCI.String()
		if slot.Partition > 0 {
			name = stubs[slot.RenderMinor]
		}
		add(report.Of(slot.PCI), strconv.Itoa(number), slot.UUID, name)
		number++
	}
	for i := range report.GPUs {
		if g := &report.GPUs[i]; g.Slot == nil {
			add(g, "", "", g.PCI.String())
		}
	}
	return reply, nil
}

// partitionStubs names the platform device of each render node.
func (p *PluginServer) partitionStubs() map[device.Optional]string {
	stubs := map[device.Optional]string{}
	platform := filepath.Join(p.hostRoot, "sys/devices/platform")
	entries, _ := os.ReadDir(platform)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "amdgpu_xcp") {
			continue
		}
		nodes, _ := os.ReadDir(filepath.Join(platform, entry.Name(), "drm"))
		for _, node := range nodes {
			if minor, err := strconv.ParseUint(strings.TrimPrefix(node.Name(), "renderD"), 10, 32); err == nil {
				stubs[device.Some(uint32(minor))] = entry.Name()
			}
		}
	}
	return stubs
}
