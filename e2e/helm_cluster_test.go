package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rdcd/rdcd/internal/testenv"
)

// helmBackground starts a command that the test's context ends, and shows its output after a failure.
func helmBackground(t *testing.T, cmd *exec.Cmd, start func() error) {
	t.Helper()
	var log syncBuffer
	cmd.Stdout = &log
	cmd.Stderr = &log
	cmd.WaitDelay = 10 * time.Second
	if err := start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Wait()
		if t.Failed() {
			text := log.String()
			t.Logf("the end of the log of %s:\n%s", cmd.Path, text[max(0, len(text)-3000):])
		}
	})
}

// kubeAPI is a real kube-apiserver over a real etcd, with no nodes and no controllers.
type kubeAPI struct {
	url, token, kubeconfig string
	// certs is a directory with its tls.crt, tls.key and ca.crt.
	certs  string
	client *http.Client
}

func startKubeAPI(t *testing.T) kubeAPI {
	t.Helper()
	etcd := testenv.Program(t, "etcd")
	server := testenv.Program(t, "kube-apiserver")
	dir := t.TempDir()
	store := "http://" + freeAddress(t)
	peers := "http://" + freeAddress(t)
	address := freeAddress(t)
	cmd := exec.CommandContext(t.Context(), etcd, "--data-dir", dir+"/etcd", "--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)
	cmd.Env = []string{"ETCD_UNSUPPORTED_ARCH=arm64"}
	helmBackground(t, cmd, cmd.Start)

	private, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	der, err := x509.MarshalECPrivateKey(private)
	pair := kubeTLSSecret(t)
	ca, readErr := os.ReadFile(pair + "/ca.crt")
	if err := errors.Join(keyErr, err, readErr); err != nil {
		t.Fatal(err)
	}
	signer := saveFile(t, dir+"/signer.pem", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	api := kubeAPI{url: "https://" + address, token: rand.Text(), certs: pair, client: &http.Client{
		Timeout: httpClient.Timeout, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}},
	}}
	api.kubeconfig = saveFile(t, filepath.Join(dir, "kubeconfig"), fmt.Appendf(nil, `{current-context: test,
  contexts: [{name: test, context: {cluster: test, user: test}}], users: [{name: test, user: {token: %s}}],
  clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]}`, api.token, api.url, pair+"/ca.crt"))
	host, port, _ := net.SplitHostPort(address)
	cmd = exec.CommandContext(t.Context(), server, "--etcd-servers", store, "--bind-address", host, "--secure-port", port,
		"--advertise-address", host, "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file", pair+"/tls.crt", "--tls-private-key-file", pair+"/tls.key",
		"--token-auth-file", saveFile(t, dir+"/tokens", []byte(api.token+",test,1,system:masters\n")),
		"--service-account-issuer", api.url, "--service-account-key-file", signer, "--service-account-signing-key-file", signer,
		"--authorization-mode=RBAC", "--allow-privileged", "--disable-admission-plugins=ServiceAccount")
	cmd.Env = []string{}
	helmBackground(t, cmd, cmd.Start)
	testenv.Eventually(t, func() error { _, err := api.call("GET", "/readyz", ""); return err })
	return api
}

func (k kubeAPI) call(method, path, body string) (string, error) {
	request, err := http.NewRequest(method, k.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + k.token}, "Content-Type": {"application/yaml"}}
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := k.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reply)
	}
	return string(reply), err
}

func (k kubeAPI) must(t *testing.T, method, path, body string) string {
	t.Helper()
	reply, err := k.call(method, path, body)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}

// defineMonitoringKind stands in for one of the Prometheus operator's definitions.
func (k kubeAPI) defineMonitoringKind(t *testing.T, kind, required string) {
	t.Helper()
	plural := strings.ToLower(kind) + "s"
	k.must(t, "POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`
metadata: {name: %[1]s.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {plural: %[1]s, kind: %[2]s}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {
        spec: {type: object, required: [%[3]s], x-kubernetes-preserve-unknown-fields: true}}}}}`, plural, kind, required))
	testenv.Eventually(t, func() error {
		kinds, err := k.call("GET", "/apis/monitoring.coreos.com/v1", "")
		if err == nil && !strings.Contains(kinds, plural) {
			err = errors.New(kind + " is not served yet")
		}
		return err
	})
}

func TestHelmInstallsEachTierIntoARealAPIServer(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "helm")
	api := startKubeAPI(t)
	api.defineMonitoringKind(t, "ServiceMonitor", "endpoints, selector")
	api.defineMonitoringKind(t, "PrometheusRule", "groups")
	for _, level := range []string{"restricted", "privileged"} {
		api.must(t, "POST", "/api/v1/namespaces", fmt.Sprintf("metadata: {name: %s, labels: {pod-security.kubernetes.io/enforce: %[1]s}}", level))
	}
	everything := `
serviceMonitor: {enabled: true, tlsConfig: {serverName: rdcd}, basicAuth: {username: {name: scraper, key: user}}}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
tls: {secretName: pair, clientCASecretName: authority}
metrics: {basicAuthUsers: {prometheus: "$2y$10$` + strings.Repeat("a", 53) + `"}}
priorityClassName: system-node-critical
imagePullSecrets: [{name: registry}]`
	// Each tier after the first is an upgrade, which also shows that no immutable field differs.
	for _, c := range []struct{ tier, values string }{{"sensors", everything}, {"workloads", "amdDevicePlugin: {enabled: true}"}, {"devices", everything}} {
		// The release's name would be a number to YAML, and no name for a Service.
		notes, err := helmCommand(t, []string{chartImage, "tier: " + c.tier, c.values},
			"upgrade", "--install", "1.5", chartDir, "--namespace", "privileged", "--kubeconfig", api.kubeconfig)
		if err != nil {
			t.Fatal(err)
		}
		if strings.Contains(notes, "-pulse") != (c.tier == "workloads") || strings.Contains(notes, "PRIVILEGED") != (c.tier == "devices") {
			t.Errorf("the notes of the %s tier:\n%s", c.tier, notes)
		}
		for _, plural := range []string{"servicemonitors", "prometheusrules"} {
			if _, err := api.call("GET", "/apis/monitoring.coreos.com/v1/namespaces/privileged/"+plural+"/rdcd-1-5", ""); (err == nil) != (c.values == everything) {
				t.Errorf("%s in the %s tier: %v", plural, c.tier, err)
			}
		}
		// No controller runs, so the test makes the DaemonSet's pod.
		spec := decodeOutput[struct {
			Spec struct {
				Template struct{ Spec json.RawMessage }
			}
		}](t, api.must(t, "GET", "/apis/apps/v1/namespaces/privileged/daemonsets/rdcd-1-5", "")).Spec.Template.Spec
		pod := fmt.Sprintf(`{"metadata": {"name": %q}, "spec": %s}`, c.tier, spec)
		api.must(t, "POST", "/api/v1/namespaces/privileged/pods", pod)
		_, err = api.call("POST", "/api/v1/namespaces/restricted/pods", pod)
		if c.tier == "sensors" && err != nil || c.tier != "sensors" && !strings.Contains(fmt.Sprint(err), "violates PodSecurity") {
			t.Errorf("the %s tier under the restricted level of Pod Security: %v", c.tier, err)
		}
	}
}
