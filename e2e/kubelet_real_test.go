package e2e

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	plugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/testenv"
)

const containerdConf = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/busybox:1"
  restrict_oom_score_adj = true
  disable_apparmor = true
  disable_hugetlb_controller = true
  containerd.snapshotter = "native"
`

const kubeletConf = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: /run/pods
fileCheckFrequency: 1s
enableServer: false
healthzPort: 0
readOnlyPort: 0
authentication: {webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
failSwapOn: false
failCgroupV1: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
cgroupsPerQOS: true
enforceNodeAllocatable: []
localStorageCapacityIsolation: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
`

// importBusybox makes an image in the format of docker save, so that no registry is needed.
const importBusybox = `mkdir -p image/root/bin; cd image
cp "$1" root/bin/busybox
for name in sh sleep mkdir; do ln -s busybox root/bin/$name; done
tar -C root -cf layer.tar .
printf '{"architecture":"%s","os":"linux","config":{"Cmd":["/bin/sleep","1000"]},"rootfs":{"type":"layers","diff_ids":["sha256:%s"]}}' \
	"$(dpkg --print-architecture)" "$(sha256sum layer.tar | cut -c -64)" >config.json
echo '[{"Config":"config.json","RepoTags":["localhost/busybox:1"],"Layers":["layer.tar"]}]' >manifest.json
tar -c manifest.json config.json layer.tar | ctr -n k8s.io images import --snapshotter native -`

// gpuPlugin offers each GPU under a resource of its own, so that a test can choose one.
type gpuPlugin struct {
	plugin.UnimplementedDevicePluginServer
	id string
}

func (gpuPlugin) GetDevicePluginOptions(context.Context, *plugin.Empty) (*plugin.DevicePluginOptions, error) {
	return &plugin.DevicePluginOptions{}, nil
}

func (p gpuPlugin) ListAndWatch(_ *plugin.Empty, stream grpc.ServerStreamingServer[plugin.ListAndWatchResponse]) error {
	err := stream.Send(&plugin.ListAndWatchResponse{Devices: []*plugin.Device{{ID: p.id, Health: plugin.Healthy}}})
	<-stream.Context().Done()
	return err
}

func (gpuPlugin) Allocate(context.Context, *plugin.AllocateRequest) (*plugin.AllocateResponse, error) {
	return &plugin.AllocateResponse{ContainerResponses: []*plugin.ContainerAllocateResponse{{}}}, nil
}

func (n *clusterNode) startKubelet() {
	n.t.Helper()
	root := n.share("/var/lib/kubelet")
	n.share("/var/log/pods")
	n.write("/etc/containerd/config.toml", containerdConf)
	n.write("/etc/kubelet.yaml", kubeletConf)
	n.serve("containerd", "containerd")
	n.await("", "ctr version")
	n.sh(importBusybox, testenv.Program(n.t, "busybox"))
	n.sh("mkdir pods")
	n.serve("kubelet", testenv.Program(n.t, "kubelet")+" --config /etc/kubelet.yaml --node-ip 127.0.0.2")
	n.await("", "test -S /var/lib/kubelet/pod-resources/kubelet.sock -a -S /var/lib/kubelet/device-plugins/kubelet.sock")

	conn, err := grpc.NewClient("unix://"+root+"/device-plugins/kubelet.sock", grpc.WithTransportCredentials(insecure.NewCredentials()))
	n.must(err)
	defer conn.Close()
	for i, gpu := range n.gpus {
		name := fmt.Sprint("gpu", i)
		listener, err := net.Listen("unix", root+"/device-plugins/"+name)
		n.must(err)
		server := grpc.NewServer()
		plugin.RegisterDevicePluginServer(server, gpuPlugin{id: gpu.Address.String()})
		go func() { _ = server.Serve(listener) }() // it ends with Stop
		n.t.Cleanup(server.Stop)
		request := &plugin.RegisterRequest{Version: plugin.Version, Endpoint: name, ResourceName: "amd.com/" + name}
		_, err = plugin.NewRegistrationClient(conn).Register(n.t.Context(), request, grpc.WaitForReady(true))
		n.must(err)
		n.await("amd.com/"+name, "cat /var/lib/kubelet/device-plugins/kubelet_internal_checkpoint")
	}
}

// runPod starts a static pod, which the kubelet names NAME-n1.
func (n *clusterNode) runPod(name string, gpu int, script string) {
	n.t.Helper()
	n.write("/run/pod", fmt.Sprintf(`---
{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: ml}, spec: {
  hostNetwork: true, terminationGracePeriodSeconds: 1,
  volumes: [{name: tree, hostPath: {path: /run/tree}}, {name: proc, hostPath: {path: /run/hostproc}}],
  containers: [{name: main, image: "localhost/busybox:1", imagePullPolicy: Never, command: [/bin/sh, -c, %q],
    volumeMounts: [{name: tree, mountPath: /run/tree}, {name: proc, mountPath: /run/hostproc}],
    resources: {limits: {amd.com/gpu%d: 1}}}]}}`, name, script+"exec sleep 1000", gpu))
	n.sh("mv pod pods/" + name)
}

func TestUnderARealKubelet(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "helm")
	n := newClusterNode(t, 2)
	n.gpus[1].SetNodes(amdgputest.Node{GPUID: 100, GFXTarget: 90402, ComputeUnits: 304})
	n.startKubelet()
	n.runPod("idle", 0, "")
	n.runPod("train", 1, useGPU("100"))

	// This kubelet has no Pods API, so labels come from the API server, with the chart's rights.
	admin := startKubeAPI(t)
	for _, namespace := range []string{"gpu", "ml"} {
		admin.must(t, "POST", "/api/v1/namespaces", "metadata: {name: "+namespace+"}")
	}
	created := admin.must(t, "POST", "/api/v1/namespaces/ml/pods", "{metadata: {name: train-n1, labels: {team: vision, secret: s}}, spec: {containers: [{name: c, image: i}]}}")
	uid := decodeOutput[struct{ Metadata struct{ UID string } }](t, created).Metadata.UID
	values := docBlock(t, "guide/workloads.md", "podMetadata")
	api := admin.installOnNode(t, "rdcd", values)
	if _, err := api.call("GET", "/api/v1/pods", ""); err == nil {
		t.Error("the chart's token can list pods")
	}
	args := []string{"--host-root", n.host.Root}
	for _, arg := range renderChart(t, values).pod().Containers[0].Args {
		if strings.HasPrefix(arg, "--pod-") {
			args = append(args, arg)
		}
	}
	d := startWith(t, api.podEnvironment(t, strings.TrimPrefix(api.url, "https://")), args...)

	d.awaitPods("0=idle-n1", "1=train-n1")
	d.awaitMetric(4096, "rdcd_gpu_workload_memory_bytes", "pod", "train-n1", "container", "main", "pod_uid", uid, "label_team", "vision")
	d.awaitMetric(0.5, "rdcd_gpu_workload_utilization_ratio", "pod", "train-n1")
	awaitRecord := func(pod string, texts ...string) {
		t.Helper()
		d.eventually(func() error {
			r := run(t, "job", "get", "pod/ml/"+pod, "-o", "json", "--server", d.socket)
			for _, text := range texts {
				if !strings.Contains(r.stdout, text) || strings.Contains(r.stdout, "secret") {
					return fmt.Errorf("want %s in %+v", text, r)
				}
			}
			return nil
		})
	}
	awaitRecord("train-n1", uid, `"team": "vision"`)

	n.gpus[0].Remove()
	d.awaitMetric(0, "rdcd_gpu_up", "gpu", "0")
	n.sh("rm pods/train")
	n.must(os.RemoveAll(n.host.Root + "/sys/class/kfd/kfd/proc"))
	d.awaitPods("0=idle-n1") // from a poll of the kubelet after the loss
	awaitRecord("train-n1", `"state": "ended"`)
	awaitRecord("idle-n1", `"state": "running"`)
}
