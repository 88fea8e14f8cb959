package workload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// maxKubeletReply has room to spare: busy nodes pass gRPC's default of 4 MiB.
const maxKubeletReply = 64 << 20

// kubeletRoots are where Kubernetes and its distributions keep the kubelet's files.
var kubeletRoots = []string{"var/lib/kubelet", "var/snap/microk8s/common/var/lib/kubelet", "var/lib/k0s/kubelet"}

type kubelet struct {
	root, socket string
	resolved     resolvedIDs
}

func (k kubelet) poll(ctx context.Context, devices []device.Device) pollResult {
	socket, err := k.find()
	var reply *podresources.ListPodResourcesResponse
	if err == nil {
		reply, err = listPodResources(ctx, socket)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return pollResult{state: source.NotInstalled, detail: "no socket at " + socket + ", so pods are not shown; in a pod, mount its directory"}
	case errors.Is(err, fs.ErrPermission):
		return pollResult{state: source.InitFailed, detail: socket + " is for root only, so pods are not shown; use the workloads tier"}
	case err != nil:
		return pollResult{state: source.InitFailed, detail: fmt.Sprintf("the kubelet at %s does not answer: %s", socket, status.Convert(err).Message())}
	}
	return pollResult{state: source.Ready, allocations: allocations(reply, resolver{k.root, devices, k.resolved})}
}

func (k kubelet) find() (string, error) {
	if k.socket != "" {
		return k.socket, nil
	}
	path := func(root string) string { return filepath.Join(k.root, root, "pod-resources/kubelet.sock") }
	for _, root := range kubeletRoots {
		if _, err := os.Stat(path(root)); !errors.Is(err, fs.ErrNotExist) {
			return path(root), err
		}
	}
	return path(kubeletRoots[0]), fs.ErrNotExist
}

func listPodResources(ctx context.Context, socket string) (*podresources.ListPodResourcesResponse, error) {
	return callKubelet(ctx, socket, func(conn *grpc.ClientConn) (*podresources.ListPodResourcesResponse, error) {
		return podresources.NewPodResourcesListerClient(conn).List(ctx, &podresources.ListPodResourcesRequest{})
	})
}

// callKubelet connects anew each time, so a restarted kubelet's socket is found at once.
func callKubelet[Reply any](ctx context.Context, socket string, call func(*grpc.ClientConn) (*Reply, error)) (*Reply, error) {
	// Dialling here keeps the cause of a failure, which gRPC would turn into text.
	raw, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	defer raw.Close()
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return raw, nil }),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxKubeletReply)))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return call(conn)
}

func allocations(reply *podresources.ListPodResourcesResponse, r resolver) (uses []Use) {
	for _, pod := range reply.GetPodResources() {
		for _, container := range pod.GetContainers() {
			owner := Workload{Namespace: pod.GetNamespace(), Pod: pod.GetName(), Container: container.GetName()}
			for _, key := range devicesOf(container, r) {
				uses = append(uses, Use{Device: key, Workload: owner, Allocated: true})
			}
		}
	}
	return uses
}

// devicesOf passes over ids that name no GPU, as those of network cards do.
func devicesOf(container *podresources.ContainerResources, r resolver) (keys []device.Key) {
	seen := map[device.Key]bool{}
	add := func(key device.Key, ok bool) {
		if ok && !seen[key] {
			seen[key] = true
			keys = append(keys, key)
		}
	}
	for _, resource := range container.GetDevices() {
		for _, id := range resource.GetDeviceIds() {
			add(r.pluginDevice(id))
		}
	}
	for _, claim := range container.GetDynamicResources() {
		for _, resource := range claim.GetClaimResources() {
			add(r.claimedDevice(resource.GetDriverName(), resource.GetDeviceName()))
		}
	}
	return keys
}
