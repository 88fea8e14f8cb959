package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

// installOnNode installs the chart, and returns the API as its pod on node n7 may use it.
func (k kubeAPI) installOnNode(t *testing.T, release, values string) kubeAPI {
	t.Helper()
	if _, err := helmCommand(t, []string{chartImage, values}, "install", release, chartDir, "--namespace", "gpu", "--kubeconfig", k.kubeconfig); err != nil {
		t.Fatal(err)
	}
	k.must(t, "POST", "/api/v1/namespaces/gpu/pods",
		fmt.Sprintf("{metadata: {name: %s}, spec: {nodeName: n7, serviceAccountName: %[1]s, containers: [{name: c, image: i}]}}", release))
	reply := k.must(t, "POST", "/api/v1/namespaces/gpu/serviceaccounts/"+release+"/token",
		fmt.Sprintf("spec: {boundObjectRef: {apiVersion: v1, kind: Pod, name: %s}}", release))
	k.token = decodeOutput[struct{ Status struct{ Token string } }](t, reply).Status.Token
	return k
}

// podEnvironment gives a daemon a token, and the address of a server with the API's certificate.
func (k kubeAPI) podEnvironment(t *testing.T, address string) []string {
	t.Helper()
	dir := t.TempDir()
	saveFile(t, dir+"/token", []byte(k.token))
	saveFile(t, dir+"/ca.crt", []byte(packagedText(t, k.certs, "ca.crt")))
	host, port, _ := net.SplitHostPort(address)
	return []string{"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port, "RDCD_KUBE_CREDENTIALS=" + dir, "RDCD_NODE_NAME=n7"}
}

// proxy passes requests on to the API server after calling before, and returns its address.
func (k kubeAPI) proxy(t *testing.T, before func(*http.Request)) string {
	t.Helper()
	target, _ := url.Parse(k.url)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport = k.client.Transport
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		before(r)
		forward.ServeHTTP(w, r)
	}))
	pair, err := tls.LoadX509KeyPair(k.certs+"/tls.crt", k.certs+"/tls.key")
	if err != nil {
		t.Fatal(err)
	}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// wantNode compares the taints and conditions of n7, in sorted order.
func (k kubeAPI) wantNode(t *testing.T, want ...string) func() error {
	return func() error {
		node := decodeOutput[struct {
			Spec struct {
				Taints []struct{ Key, Value, Effect string }
			}
			Status struct {
				Conditions []struct{ Type, Status, Message string }
			}
		}](t, k.must(t, "GET", "/api/v1/nodes/n7", ""))
		var got []string
		for _, taint := range node.Spec.Taints {
			got = append(got, taint.Key+"="+taint.Value+":"+taint.Effect)
		}
		for _, c := range node.Status.Conditions {
			got = append(got, strings.TrimSpace(c.Type+"="+c.Status+" "+c.Message))
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("the node has %q, want %q", got, want)
		}
		return nil
	}
}

func (d *daemon) awaitStatusText(text string) {
	d.t.Helper()
	d.eventually(func() error {
		if status := d.cli("status", "--all"); !strings.Contains(strings.Join(strings.Fields(status), " "), text) {
			return fmt.Errorf("no %q in\n%s", text, status)
		}
		return nil
	})
}

func TestKubernetesHearsOfAFailureAndARecoveryUnderTheChartsRBAC(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "helm")
	admin := startKubeAPI(t)
	admin.must(t, "POST", "/api/v1/namespaces", "metadata: {name: gpu}")
	for _, name := range []string{"n7", "n8"} {
		admin.must(t, "POST", "/api/v1/nodes", "{metadata: {name: "+name+"}, status: {conditions: [{type: Ready, status: 'True'}]}}")
	}
	both := admin.installOnNode(t, "rdcd-both", "{nodeCondition: {enabled: true}, nodeTaint: {enabled: true}}")
	conditionOnly := admin.installOnNode(t, "rdcd-condition", "nodeCondition: {enabled: true}")
	for _, c := range []struct{ method, path, body, refusal string }{
		{"GET", "/api/v1/nodes", "", "403"},
		{"GET", "/api/v1/namespaces/gpu/secrets", "", "403"},
		{"PATCH", "/api/v1/nodes/n8?dryRun=All", `{"spec": {"unschedulable": true}}`, "only the node that its pod runs on"},
		{"PATCH", "/api/v1/nodes/n7/status?dryRun=All", `{"metadata": {"labels": {"a": "b"}}}`, "labels or annotations"},
	} {
		testenv.Eventually(t, func() error {
			if _, err := both.call(c.method, c.path, c.body); !strings.Contains(fmt.Sprint(err), c.refusal) {
				return fmt.Errorf("%s %s is not refused with %q: %w", c.method, c.path, c.refusal, err)
			}
			return nil
		})
	}

	// Someone else taints the node between the daemon's read and its first write.
	var once sync.Once
	address := admin.proxy(t, func(r *http.Request) {
		if r.Method == "PATCH" && r.URL.Path == "/api/v1/nodes/n7" {
			once.Do(func() {
				if _, err := admin.call("PATCH", r.URL.Path, `{"spec": {"taints": [{"key": "team", "value": "a", "effect": "NoExecute"}]}}`); err != nil {
					t.Error(err)
				}
			})
		}
	})
	const (
		failed = "GPUProblem=True 0000:10:00.0 uncorrectable_errors"
		ready  = "Ready=True"
		ours   = "rdcd/gpu-failed=:NoSchedule"
		theirs = "team=a:NoExecute"
	)
	host, gpus := healthyHost(t, 1)
	args := []string{"--node-condition", "--node-taint", "--host-root", host.Root, "--state-dir", t.TempDir()}
	d := startWith(t, conditionOnly.podEnvironment(t, strings.TrimPrefix(admin.url, "https://")), args...)
	d.awaitHealth(0, "PASS")
	gpus[0].Write("ras/umc_err_count", errorCounts(1))
	d.eventually(admin.wantNode(t, failed, ready, "node.kubernetes.io/not-ready=:NoSchedule"))
	d.awaitStatusText("grant get and patch")
	d.stop(syscall.SIGTERM)

	env := both.podEnvironment(t, address)
	d = startWith(t, env, args...)
	d.eventually(admin.wantNode(t, failed, ready, ours, theirs))
	d.stop(syscall.SIGTERM)

	// A daemon that sees no GPU knows nothing.
	d = startWith(t, env, "--node-condition", "--node-taint")
	d.awaitStatusText("keeps the condition")
	if err := admin.wantNode(t, failed, ready, ours, theirs)(); err != nil {
		t.Fatal(err)
	}
	d.stop(syscall.SIGTERM)

	repaired, _ := healthyHost(t, 1)
	d = startWith(t, env, "--node-condition", "--node-taint", "--host-root", repaired.Root)
	d.eventually(admin.wantNode(t, "GPUProblem=False no GPU has failed", ready, theirs))
}

func TestKubernetesThatHangsOrIsAwayDelaysNothing(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	host, gpus := healthyHost(t, 1)
	env := kubeAPI{token: "t", certs: kubeTLSSecret(t)}.podEnvironment(t, silent.Addr().String())
	d := startWith(t, env, "--node-taint", "--host-root", host.Root)
	d.awaitHealth(0, "PASS")
	gpus[0].Write("ras/umc_err_count", errorCounts(1))
	d.awaitHealth(1, "FAIL")
	silent.Close()
	d.awaitStatusText("Kubernetes does not hear of this node's health")
	if code := d.stop(syscall.SIGTERM); code != 0 {
		t.Errorf("the daemon exited with %d", code)
	}
}

func TestKubernetesIsNeverToldMadeUpHealth(t *testing.T) {
	t.Parallel()
	bundle := filepath.Join(t.TempDir(), "bundle.tar.gz")
	if err := os.WriteFile(bundle, []byte{0x1f, 0x8b}, 0o600); err != nil {
		t.Fatal(err)
	}
	local := []string{"--metrics-address=127.0.0.1:0", "--grpc-address=127.0.0.1:0", "--grpc-socket=" + shortTempDir(t) + "/s"}
	for _, flag := range []string{"--node-condition", "--node-taint"} {
		for _, unreal := range []string{"--demo", "--host-root=" + bundle} {
			if r := run(t, append([]string{flag, unreal}, local...)...); r.code == 0 || !strings.Contains(r.stderr, "real scheduler") {
				t.Errorf("%s %s: %+v", flag, unreal, r)
			}
		}
	}
}

func TestHelmGrantsTheAPIOnlyForAConditionOrATaint(t *testing.T) {
	t.Parallel()
	// Helm's --reuse-values leaves out values that the last release lacked.
	for _, off := range []string{"{}", "{nodeCondition: null, nodeTaint: null}"} {
		if chart := renderChart(t, off); *chart.pod().Token || chart["ClusterRole/rdcd.monitoring"].Kind != "" {
			t.Errorf("%s gives a token or a role", off)
		}
	}
	for value, want := range map[string]struct {
		flag, resource string
		tolerations    int
	}{"nodeCondition": {"--node-condition", "nodes/status", 0}, "nodeTaint": {"--node-taint", "nodes", 1}} {
		chart := renderChart(t, "{tolerations: [], "+value+": {enabled: true}}")
		pod := chart.pod()
		rules := fmt.Sprint(chart["ClusterRole/rdcd.monitoring"].Rules)
		if !*pod.Token || pod.ServiceAccount != "rdcd" || !slices.Contains(pod.Containers[0].Args, want.flag) ||
			len(pod.Tolerations) != want.tolerations || rules != "[{["+want.resource+"] [get patch]}]" {
			t.Errorf("%s gives %s to %+v", value, rules, pod)
		}
	}
}
