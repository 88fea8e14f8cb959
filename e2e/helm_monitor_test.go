package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

type monitorEndpoint struct {
	Port, Scheme, Interval string
	HonorLabels            bool `yaml:"honorLabels"`
	Relabelings            []monitorRelabeling
}

// monitorRelabeling is read as a ServiceMonitor spells it, and written as Prometheus does.
type monitorRelabeling struct {
	Action  string   `json:"action,omitempty"`
	Sources []string `json:"source_labels,omitempty" yaml:"sourceLabels"`
	Target  string   `json:"target_label,omitempty" yaml:"targetLabel"`
	Regex   string   `json:"regex,omitempty"`
}

// operatorConfig writes the job that the Prometheus operator makes of a
// ServiceMonitor: its own relabelings, and then the endpoint's. The target
// has the labels that Kubernetes discovery would give it.
func operatorConfig(t *testing.T, chart renderedChart, pod *podSandbox) []byte {
	t.Helper()
	monitor, service := chart["ServiceMonitor/rdcd"].Spec, chart["Service/rdcd"]
	endpoint := monitor.Endpoints[0]
	const meta = "__meta_kubernetes_"
	discovered := map[string]string{
		meta + "namespace": "monitoring", meta + "service_name": service.Metadata.Name, meta + "endpoint_port_name": service.Spec.Ports[0].Name,
		meta + "pod_name": "rdcd-x7k2p", meta + "pod_container_name": "rdcd", meta + "pod_node_name": podNodeName,
	}
	serviceLabel := func(name string) string {
		return meta + "service_label_" + regexp.MustCompile(`\W`).ReplaceAllString(name, "_")
	}
	for name, value := range service.Metadata.Labels {
		discovered[serviceLabel(name)] = value
	}
	rules := []monitorRelabeling{{Action: "keep", Sources: []string{meta + "endpoint_port_name"}, Regex: endpoint.Port}}
	for name, value := range monitor.Selector.MatchLabels {
		rules = append(rules, monitorRelabeling{Action: "keep", Sources: []string{serviceLabel(name)}, Regex: value})
	}
	for target, from := range map[string]string{
		"namespace": "namespace", "service": "service_name", "pod": "pod_name", "container": "pod_container_name",
		"job": "service_name", "endpoint": "endpoint_port_name",
	} {
		rules = append(rules, monitorRelabeling{Sources: []string{meta + from}, Target: target})
	}
	labels, _ := json.Marshal(discovered)
	relabelings, _ := json.Marshal(append(rules, endpoint.Relabelings...))
	return fmt.Appendf(nil, `scrape_configs: [{job_name: monitor, scheme: %s, scrape_interval: %s, honor_labels: %t,
  static_configs: [{targets: [%q], labels: %s}], relabel_configs: %s}]`,
		endpoint.Scheme, endpoint.Interval, endpoint.HonorLabels, pod.address(endpoint.Port), labels, relabelings)
}

func TestHelmServiceMonitorLeavesWorkloadLabelsToTheWorkloads(t *testing.T) {
	t.Parallel()
	program, dir := testenv.Program(t, "prometheus"), t.TempDir()
	node, _ := kubeNode(t)
	chart := renderChart(t, "{serviceMonitor: {enabled: true, interval: 1s}, config: {workload-labels: true}}")
	pod := startPod(t, chart, node)
	const address = "127.0.0.1:9090"
	config := saveFile(t, filepath.Join(dir, "prometheus.yaml"), operatorConfig(t, chart, pod))
	pod.background(exec.CommandContext(t.Context(), program, "--config.file", config, "--storage.tsdb.path", dir, "--web.listen-address", address))

	// await waits until a query's series have these values of node, namespace, pod and container.
	await := func(query string, want ...string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			body, err := httpGet(pod.client, "http://"+address+"/api/v1/query?query="+url.QueryEscape(query))
			if err != nil {
				return err
			}
			var got []string
			for _, series := range decodeOutput[struct {
				Data struct {
					Result []struct{ Metric map[string]string }
				}
			}](t, body).Data.Result {
				l := series.Metric
				got = append(got, strings.Join(strings.Fields(l["node"]+" "+l["namespace"]+" "+l["pod"]+" "+l["container"]), " "))
			}
			slices.Sort(got)
			if !slices.Equal(got, want) {
				return fmt.Errorf("%s gives %q, want %q", query, got, want)
			}
			return nil
		})
	}
	await(`rdcd_gpu_workload_info`, podNodeName+" ml serve main", podNodeName+" ml train main")
	await(`rdcd_gpu_power_watts{gpu="0"}`, podNodeName+" ml train main")
	await(`rdcd_gpu_power_watts{gpu="2"}`, podNodeName)
	await(`{pod=~"rdcd.*"} or {namespace="monitoring"} or {container="rdcd"} or {exported_pod!=""}`)

	// The dashboard's power by workload joins a workload's series to its GPU's.
	shipped := regexp.MustCompile(`"expr": ("sum by \(namespace, pod.*rdcd_gpu_power.*")`).FindStringSubmatch(deployedFile(t, "grafana/rdcd.json"))
	if shipped == nil {
		t.Fatal("the dashboard has no query of power by workload")
	}
	await(strings.NewReplacer("$node", podNodeName, "$namespace", ".*").Replace(decodeOutput[string](t, shipped[1])), "ml serve", "ml train")
}
