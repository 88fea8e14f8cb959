package e2e

import (
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdcd/rdcd/api/proto/metricssvc"
	"github.com/rdcd/rdcd/internal/server/metrics/metricstest"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
	"github.com/rdcd/rdcd/internal/testenv"
	"github.com/rdcd/rdcd/internal/workload/kubelettest"
)

const podResourcesDir = "/var/lib/kubelet/pod-resources"

// kubeNode returns a node with three MI300X: the pod "train" has GPU 0, "serve"
// has partition 1 of GPU 1, and GPU 2 is free. It has no directory of pods' logs.
func kubeNode(t *testing.T) (map[string]string, *kubelettest.Kubelet) {
	t.Helper()
	host := amdgputest.NewHost(t)
	for i, mode := range []string{"SPX", "DPX", "SPX"} {
		host.AddGPU(fmt.Sprintf("0000:%d0:00.0", i+1), amdgputest.MI300X()).Repartition(mode)
	}
	host.Write("sys/devices/platform/amdgpu_xcp_7/drm/renderD130/dev", "226:130\n")
	host.Write("proc/2/comm", "kthreadd\n")
	host.Write("dev/kmsg", "")
	// A device cgroup hides KFD's nodes from all but a privileged container, and so does this mode.
	nodes, err := filepath.Glob(filepath.Join(host.Root, "sys/class/kfd/kfd/topology/nodes/[1-9]/properties"))
	for _, properties := range nodes {
		err = errors.Join(err, os.Chmod(properties, 0))
	}
	if err != nil {
		t.Fatal(err)
	}
	// Both are the null device. Unlike a file, it may be written on a read-only mount.
	for _, name := range []string{"dev/null", "dev/kfd"} {
		path := filepath.Join(host.Root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), unix.Mknod(path, unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3)))); err != nil {
			t.Skipf("needs the right to make device nodes: %v", err)
		}
	}
	kubelet := kubelettest.Start(t, kubelettest.Pod("train", "amd.com/gpu", "0000:10:00.0"), kubelettest.Pod("serve", "amd.com/gpu", "amdgpu_xcp_7"))
	return map[string]string{
		"/sys": host.Root + "/sys", "/proc": host.Root + "/proc", "/dev": host.Root + "/dev", podResourcesDir: filepath.Dir(kubelet.Socket),
	}, kubelet
}

// await waits for a series of value 1, and returns the page that has it.
func (s *podSandbox) await(name string, labels ...string) (page metricstest.Scrape) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		text, err := httpGet(s.client, "http://"+s.address("metrics")+"/metrics")
		if err != nil {
			return err
		}
		page = metricstest.Parse(s.t, text)
		return page.Check(1, name, labels...)
	})
	return page
}

// awaitStatus waits until rdcd status, run in the container, says all of these.
func (s *podSandbox) awaitStatus(texts ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		status, err := s.exec("/usr/bin/rdcd", "status", "--all")
		for _, text := range texts {
			if err == nil && !strings.Contains(status, text) {
				err = fmt.Errorf("no %q in\n%s", text, status)
			}
		}
		return err
	})
}

func TestHelmDefaultTierShowsPartitionsAndPods(t *testing.T) {
	t.Parallel()
	node, kubelet := kubeNode(t)
	pod := startPod(t, renderChart(t, "config: {labels: {rack: '010'}, name-profiles: [rdcd, amd]}"), node)
	page := pod.await("rdcd_gpu_workload_info", "gpu", "1", "partition", "1", "namespace", "ml", "pod", "serve", "container", "main")
	if err := errors.Join(
		page.Check(1, "rdcd_gpu_workload_info", "gpu", "0", "pod", "train", "rack", "010"),
		page.Check(140, "gpu_power_usage", "gpu_id", "0", "hostname", podNodeName),
	); err != nil {
		t.Error(err)
	}
	pod.await("rdcd_source_state", "source", "kernellog", "state", "ready")
	if found := page.Find("rdcd_finding", "code", "kfd_missing"); len(found) > 0 {
		t.Errorf("the container lacks the host's devices: %v", found)
	}
	if report, err := pod.exec("/usr/bin/rdcd", "doctor"); !regexp.MustCompile(`ready: .*kubelet`).MatchString(report) || strings.Contains(report, "DENIED") {
		t.Errorf("doctor does not see what the daemon sees (%v):\n%s", err, report)
	}
	kubelet.SetPods(kubelettest.Pod("next", "amd.com/gpu", "0000:10:00.0"))
	kubelet.Restart()
	pod.await("rdcd_gpu_workload_info", "gpu", "0", "pod", "next")
}

func TestHelmWorkloadsTierShowsPodsOnWholeGPUsAndSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	node, _ := kubeNode(t)
	node["/data/k0s/pod-resources"], node[podResourcesDir] = node[podResourcesDir], ""
	pod := startPod(t, renderChart(t, "{tier: workloads, host: {kubeletRoot: /data/k0s/}, metrics: {port: 9400}}"), node)
	if found := pod.await("rdcd_gpu_workload_info", "gpu", "0", "pod", "train").Find("rdcd_gpu_info", "partition", "1"); len(found) > 0 {
		t.Errorf("an unprivileged container sees %v", found)
	}
	pod.awaitStatus("give the container /dev/kfd")
}

func TestHelmPodServesTheNodesClientsAndKeepsItsStateThere(t *testing.T) {
	t.Parallel()
	const pluginDir = "/var/lib/amd-metrics-exporter"
	node, _ := kubeNode(t)
	for _, dir := range []string{pluginDir, "/var/lib/rdcd", "/run/rdcd"} {
		node[dir] = shortTempDir(t)
	}
	values := "{amdDevicePlugin: {enabled: true}, host: {run: /run/rdcd}, config: {expected-gpus: 3, health-thresholds: {pcie-replays: 20, window: 2m}}}"
	pod := startPod(t, renderChart(t, values), node)
	pod.await("rdcd_node_health", "status", "pass")
	conn, err := grpc.NewClient("unix://"+node[pluginDir]+"/amdgpu_device_metrics_exporter_grpc.socket", grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	listed, err := metricssvc.NewMetricsServiceClient(conn).List(t.Context(), &emptypb.Empty{})
	var got []string
	for _, state := range listed.GetGpuState() {
		got = append(got, state.GetDevice()+" "+state.GetHealth())
	}
	if want := "0000:10:00.0 healthy,0000:20:00.0 healthy,amdgpu_xcp_7 healthy,0000:30:00.0 healthy"; strings.Join(got, ",") != want {
		t.Errorf("the plugin gets %v (%v), want %s", got, err, want)
	}
	if r := run(t, "health", "--server", node["/run/rdcd"]+"/grpc.sock"); r.code != 0 {
		t.Errorf("on the node: %+v", r)
	}
	if _, err := os.Stat(node["/var/lib/rdcd"] + "/state.db"); err != nil {
		t.Error(err)
	}
}

func TestHelmSensorsTierShowsSensorsAndSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	node, _ := kubeNode(t)
	pod := startPod(t, renderChart(t, "tier: sensors"), node)
	pod.awaitStatus("give the container /dev/kfd", "pods are not shown", "the host's processes are hidden")
	page := pod.await("rdcd_gpu_up", "gpu", "0")
	if err := page.Check(140, "rdcd_gpu_power_watts", "gpu", "0"); err != nil || len(page.Find("rdcd_gpu_workload_info")) > 0 {
		t.Errorf("%v; workloads: %v", err, page.Find("rdcd_gpu_workload_info"))
	}
}

func TestHelmPodStartsOnANodeWithOnlyTheKernelsDirs(t *testing.T) {
	t.Parallel()
	node, _ := kubeNode(t)
	delete(node, podResourcesDir)
	pod := startPod(t, renderChart(t, "host: {rocm: /opt/rocm-7.0.0}"), node)
	pod.awaitStatus("pods are not shown", "/opt/rocm/lib")
}

// kubeTLSSecret returns a directory like a mounted Secret of type kubernetes.io/tls.
func kubeTLSSecret(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	ca := issueIdentity(t, filepath.Join(dir, "ca"), nil)
	id := issueIdentity(t, filepath.Join(dir, "tls"), ca, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
	key, err := os.ReadFile(id.key)
	saveFile(t, id.key, []byte(strings.TrimPrefix(string(key), "\ufeff")))
	if err := errors.Join(err, os.Chmod(dir, 0o755), os.Chmod(ca.cert, 0o644), os.Chmod(id.cert, 0o644), os.Chmod(id.key, 0o644)); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestHelmProbesPassWithTLSAndWithAPassword(t *testing.T) {
	t.Parallel()
	hash, err := bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	const secured = "tls: {secretName: pair, clientCASecretName: pair}"
	password := fmt.Sprintf("metrics: {basicAuthUsers: {prometheus: %q}}", hash)
	for name, c := range map[string]struct{ tls, password, served, refused string }{
		"TLS":      {secured, "", "https://", "http://"},
		"password": {"", password, "http://prometheus:right@", "http://"},
		"both":     {secured, password, "https://prometheus:right@", "https://prometheus:wrong@"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node, _ := kubeNode(t)
			node["pair"] = kubeTLSSecret(t)
			pod := startPod(t, renderChart(t, "tier: sensors", c.tls, c.password), node)
			for prefix, want := range map[string]bool{c.served: true, c.refused: false} {
				if _, err := httpGet(pod.client, prefix+pod.address("metrics")+"/metrics"); (err == nil) != want {
					t.Errorf("%s: %v", prefix, err)
				}
			}
			if c.tls == "" {
				return
			}
			client := []string{"/usr/bin/rdcd", "devices", "--server", pod.address("grpc"), "--tls-ca", "/etc/rdcd/client-ca/ca.crt"}
			if _, err := pod.exec(client...); err == nil {
				t.Error("gRPC served a client without a certificate")
			}
			if _, err := pod.exec(append(client, "--tls-cert", "/etc/rdcd/tls/tls.crt", "--tls-key", "/etc/rdcd/tls/tls.key")...); err != nil {
				t.Error(err)
			}
		})
	}
}
