package e2e

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/rdcd/rdcd/internal/testenv"
)

func TestHelmRefusesValuesThatCannotWork(t *testing.T) {
	t.Parallel()
	hash := "$2y$10$" + strings.Repeat("a", 53)
	for values, cause := range map[string]string{
		`tier: root`:                             "sensors",
		`teir: sensors`:                          "teir",
		`image: {repository: ""}`:                "build the Dockerfile",
		`image: {tag: ""}`:                       "image.tag",
		`image: {tag: 1.10}`:                     "tag",
		`image: {repository: "example/rdcd:1"}`:  "repository",
		`config: {intervall: 1s}`:                "intervall",
		`config: {interval: 5}`:                  "interval",
		`config: {metrics-address: ":1"}`:        "metrics-address",
		`config: {labels: {rack: 010}}`:          "rack",
		`config: {demo: true}`:                   "set tier to sensors",
		`host: {kubeletRoot: var/lib/kubelet}`:   "kubeletRoot",
		`metrics: {port: 80}`:                    "port",
		`metrics: {basicAuthUsers: {eve: word}}`: "eve",
		`resources: {limits: {amd.com/gpu: 1}}`:  "amd.com/gpu",
		`tls: {clientCASecretName: ca}`:          "without tls.secretName",

		`{tier: sensors, amdDevicePlugin: {enabled: true}}`:                                   "needs root",
		`config: {allow-control: true, allow-plaintext: true}`:                                "needs tls.clientCASecretName",
		`{tls: {secretName: a}, serviceMonitor: {enabled: true}}`:                             "serviceMonitor.tlsConfig",
		`{metrics: {basicAuthUsers: {eve: "` + hash + `"}}, serviceMonitor: {enabled: true}}`: "serviceMonitor.basicAuth",
	} {
		if _, err := helmCommand(t, []string{chartImage, values}, "template", "rdcd", chartDir); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: want a refusal that names %q, got %v", values, cause, err)
		}
	}
}

func TestHelmSchemaKnowsEverySettingThatTheChartDoesNotOwn(t *testing.T) {
	t.Parallel()
	var schema struct {
		Properties map[string]struct{ Properties map[string]json.RawMessage }
	}
	if err := json.Unmarshal([]byte(deployedFile(t, "helm/rdcd/values.schema.json")), &schema); err != nil {
		t.Fatal(err)
	}
	known := slices.AppendSeq([]string{
		"config", "help", "version", "host-root", "node-name", "kubelet-socket", "metrics-address", "web-config-file",
		"grpc-address", "grpc-socket", "tls-cert", "tls-key", "tls-client-ca", "amd-health-socket",
		"node-condition", "node-taint", "kube-credentials", "pod-uid", "pod-labels",
		// The flags of AMD's rdcd.
		"address", "port", "unauth-comm", "pinned-cert", "debug", "cert-dir",
	}, maps.Keys(schema.Properties["config"].Properties))
	var flags []string
	for _, found := range regexp.MustCompile(`(?m)^ {2}(?:-\w,| {3}) --([a-z0-9-]+)`).FindAllStringSubmatch(run(t, "--help").stdout, -1) {
		flags = append(flags, found[1])
		if !slices.Contains(known, found[1]) {
			t.Errorf("add the setting %s to config in values.schema.json", found[1])
		}
	}
	for name := range schema.Properties["config"].Properties {
		if !slices.Contains(flags, name) {
			t.Errorf("values.schema.json has %s, which is no setting", name)
		}
	}
}

func TestHelmKeepsUsersValuesAsText(t *testing.T) {
	t.Parallel()
	const text = "yes: {{ .Release.Name }} \"#\n---\nkind: $(HOME)"
	quoted, _ := json.Marshal(text)
	chart := renderChart(t, strings.ReplaceAll(`
config: {labels: {note: TEXT, rack: "010"}, history-memory: 67108864}
podAnnotations: {note: TEXT, checksum/config: mine}
podLabels: {spot: "true", app.kubernetes.io/name: other}
extraEnv: [{name: NOTE, value: TEXT}]
host: {rocm: "/opt/a: b #c"}`, "TEXT", string(quoted)))
	var config struct {
		Labels map[string]string
		Memory string `yaml:"history-memory"`
	}
	if err := yaml.Unmarshal([]byte(chart["ConfigMap/rdcd"].Data["rdcd.yaml"]), &config); err != nil {
		t.Fatal(err)
	}
	pod, env := chart["DaemonSet/rdcd"].Spec.Template.Metadata, chart.pod().Containers[0].Env
	if config.Labels["note"] != text || config.Labels["rack"] != "010" || config.Memory != "67108864" ||
		pod.Annotations["note"] != text || env[len(env)-1].Value != text || pod.Labels["app.kubernetes.io/name"] != "rdcd" ||
		!slices.ContainsFunc(chart.pod().Volumes, func(v kubeVolume) bool { return v.HostPath.Path == "/opt/a: b #c" }) {
		t.Errorf("a value has changed: %+v\n%+v\n%+v", config, pod, chart.pod())
	}
	plain := renderChart(t)["DaemonSet/rdcd"].Spec.Template.Metadata
	if sum := pod.Annotations["checksum/config"]; sum == "mine" || sum == plain.Annotations["checksum/config"] {
		t.Errorf("the checksum %s does not follow the config", sum)
	}
}

func TestHelmPodGetsNoTokenAndNVIDIAsRuntimeOnlyIfAsked(t *testing.T) {
	t.Parallel()
	plain, nvidia := renderChart(t).pod(), renderChart(t, "nvidia: {enabled: true}").pod()
	if plain.Token == nil || *plain.Token || plain.ServiceLinks == nil || *plain.ServiceLinks || !plain.Containers[0].Security.ReadOnlyRoot {
		t.Errorf("the pod has more than it needs: %+v", plain)
	}
	const visible = "NVIDIA_VISIBLE_DEVICES=all"
	if plain.RuntimeClass != "" || slices.Contains(plain.Containers[0].environment(t), visible) ||
		nvidia.RuntimeClass != "nvidia" || !slices.Contains(nvidia.Containers[0].environment(t), visible) {
		t.Errorf("without NVIDIA: %+v\nwith: %+v", plain, nvidia)
	}
}

func TestHelmPackageHoldsTheOneDashboardAndTheOneSetOfRules(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if _, err := helmCommand(t, []string{chartImage}, "lint", "--strict", chartDir); err != nil {
		t.Error(err)
	}
	if _, err := helmCommand(t, nil, "package", chartDir, "--destination", dir, "--version", "1.0.0"); err != nil {
		t.Fatal(err)
	}
	chart := renderChartAt(t, filepath.Join(dir, "rdcd-1.0.0.tgz"), "{dashboard: {enabled: true}, prometheusRule: {enabled: true}}")
	if got := chart["ConfigMap/rdcd-dashboard"].Data["rdcd.json"]; strings.TrimSpace(got) != strings.TrimSpace(deployedFile(t, "grafana/rdcd.json")) {
		t.Error("the dashboard is not deploy/grafana/rdcd.json")
	}
	for object, file := range map[string]string{"PrometheusRule/rdcd": "prometheus/rules.yaml", "PrometheusRule/rdcd-fleet": "prometheus/fleet.yaml"} {
		var rules struct{ Groups yaml.Node }
		err := yaml.Unmarshal([]byte(deployedFile(t, file)), &rules)
		want, _ := yaml.Marshal(rules.Groups)
		got, _ := yaml.Marshal(chart[object].Spec.Groups)
		if err != nil || string(got) != string(want) {
			t.Errorf("%s is not deploy/%s (%v):\n%s", object, file, err, got)
		}
	}
}

func TestHelmAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	testenv.Run(t, "promtool", "test", "rules", filepath.Join(testenv.Root(), "deploy/prometheus/rules_test.yaml"))
}
