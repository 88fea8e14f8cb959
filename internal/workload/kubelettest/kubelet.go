// Package kubelettest serves the kubelet's real pod-resources API on a Unix socket.
package kubelettest

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"google.golang.org/grpc"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// Kubelet answers List with the pods that a test sets.
type Kubelet struct {
	podresources.UnimplementedPodResourcesListerServer
	Socket string

	t      testing.TB
	server *grpc.Server
	mu     sync.Mutex
	pods   []*podresources.PodResources
	hook   func(context.Context) error
}

// Start runs a kubelet until the test ends.
func Start(t testing.TB, pods ...*podresources.PodResources) *Kubelet {
	t.Helper()
	dir, err := os.MkdirTemp("", "kubelet") //nolint:usetesting // t.TempDir can pass the 108 bytes of a socket path
	if err != nil {
		t.Fatal(err)
	}
	k := &Kubelet{t: t, Socket: filepath.Join(dir, "kubelet.sock"), pods: pods}
	k.Restart()
	t.Cleanup(func() {
		k.Stop()
		os.RemoveAll(dir)
	})
	return k
}

// Stop ends the server and removes its socket.
func (k *Kubelet) Stop() { k.server.Stop() }

// Restart serves on a new socket of the same name.
func (k *Kubelet) Restart() {
	k.t.Helper()
	if k.server != nil {
		k.Stop()
	}
	listener, err := net.Listen("unix", k.Socket)
	if err != nil {
		k.t.Fatal(err)
	}
	server := grpc.NewServer()
	podresources.RegisterPodResourcesListerServer(server, k)
	k.server = server
	go func() { _ = server.Serve(listener) }() // it ends with Stop
}

// SetPods replaces the pods.
func (k *Kubelet) SetPods(pods ...*podresources.PodResources) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.pods = pods
}

// BeforeList sets a function that can delay or fail each call.
func (k *Kubelet) BeforeList(hook func(context.Context) error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.hook = hook
}

// List implements the API.
func (k *Kubelet) List(ctx context.Context, _ *podresources.ListPodResourcesRequest) (*podresources.ListPodResourcesResponse, error) {
	k.mu.Lock()
	pods := k.pods
	hook := k.hook
	k.mu.Unlock()
	if hook != nil {
		if err := hook(ctx); err != nil {
			return nil, err
		}
	}
	return &podresources.ListPodResourcesResponse{PodResources: pods}, nil
}

// Pod returns a pod in the namespace "ml", whose container "main" has devices of a plugin.
func Pod(name, resource string, ids ...string) *podresources.PodResources {
	return &podresources.PodResources{Name: name, Namespace: "ml", Containers: []*podresources.ContainerResources{{
		Name: "main", Devices: []*podresources.ContainerDevices{{ResourceName: resource, DeviceIds: ids}},
	}}}
}

// Claimant is like Pod, with a device of a DRA driver.
func Claimant(name, driver, device string) *podresources.PodResources {
	pod := Pod(name, "")
	pod.Containers[0].DynamicResources = []*podresources.DynamicResource{{
		ClaimName: name, ClaimNamespace: "ml", ClaimResources: []*podresources.ClaimResource{{DriverName: driver, PoolName: "node", DeviceName: device}},
	}}
	return pod
}
