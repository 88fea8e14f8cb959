// Package deviceplugin serves the health socket of AMD's Kubernetes device plugin.
package deviceplugin

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdcd/rdcd/api/proto/metricssvc"
	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/server/listener"
)

const (
	// The plugin makes one call at a time, with an empty request.
	maxRequestBytes  = 4 << 10
	maxStreams       = 4  // on one connection
	maxConnections   = 16 // of one user
	handshakeTimeout = 10 * time.Second
)

// Server tells AMD's Kubernetes device plugin which devices to withdraw.
type Server struct {
	metricssvc.UnimplementedMetricsServiceServer
	listener *listener.Listener
	hostRoot string
	devices  func() []device.Slot
	report   func() *health.Report
}

// Listen binds the socket that the plugin asks, and makes its directory.
func Listen(socket, hostRoot string, devices func() []device.Slot, report func() *health.Report, limits *limit.Reporter) (*Server, error) {
	bound, err := listener.Unix(socket)
	if err != nil {
		return nil, fmt.Errorf("amd-health-socket: %w", err)
	}
	share := listener.ConnectionShare
	share.Size = maxConnections
	share.Unit = "connections to the device plugin's socket"
	return &Server{listener: listener.New(bound, limit.NewQuota(share, limits)), hostRoot: hostRoot, devices: devices, report: report}, nil
}

// Close releases the socket.
func (p *Server) Close() { p.listener.CloseAll() }

// Serve answers the plugin until ctx ends.
func (p *Server) Serve(ctx context.Context) error {
	server := grpc.NewServer(grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxHeaderListSize(maxRequestBytes),
		grpc.MaxConcurrentStreams(maxStreams), grpc.ConnectionTimeout(handshakeTimeout))
	metricssvc.RegisterMetricsServiceServer(server, p)
	defer context.AfterFunc(ctx, p.Close)()
	if err := server.Serve(p.listener); ctx.Err() == nil {
		return fmt.Errorf("amd-health-socket: %w", err)
	}
	return nil
}

// List leaves out a GPU of unknown health, which the plugin then judges by itself:
// the protocol has only "healthy" and "unhealthy", and either would be a guess.
func (p *Server) List(context.Context, *emptypb.Empty) (*metricssvc.GPUStateResponse, error) {
	reply := new(metricssvc.GPUStateResponse)
	report := p.report()
	slots := p.devices()
	platformNames := p.platformDevices()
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
		partitioned := !slot.IsPartition() && slices.ContainsFunc(slots, func(s device.Slot) bool { return s.PCI == slot.PCI && s.IsPartition() })
		if slot.Vendor != device.AMD || partitioned {
			continue
		}
		name := slot.PCI.String()
		if slot.Partition > 0 {
			name = platformNames[slot.RenderMinor]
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

// platformDevices names the platform device of each render node.
func (p *Server) platformDevices() map[device.Optional]string {
	platformNames := map[device.Optional]string{}
	platform := filepath.Join(p.hostRoot, "sys/devices/platform")
	entries, _ := os.ReadDir(platform)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "amdgpu_xcp") {
			continue
		}
		nodes, _ := os.ReadDir(filepath.Join(platform, entry.Name(), "drm"))
		for _, node := range nodes {
			if minor, err := strconv.ParseUint(strings.TrimPrefix(node.Name(), "renderD"), 10, 32); err == nil {
				platformNames[device.Some(uint32(minor))] = entry.Name()
			}
		}
	}
	return platformNames
}
