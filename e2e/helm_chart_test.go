package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/rdcd/rdcd/internal/testenv"
)

var chartDir = filepath.Join(testenv.Root(), "deploy/helm/rdcd")

const chartImage = "image: {repository: registry.example/rdcd, tag: test}"

// helmCommand runs helm with a home of its own, so that it knows of no cluster.
// Each of values is the text of a values file.
func helmCommand(t *testing.T, values []string, args ...string) (string, error) {
	t.Helper()
	home := t.TempDir()
	for i, text := range values {
		args = append(args, "--values", saveFile(t, filepath.Join(home, fmt.Sprint(i, ".yaml")), []byte(text)))
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "helm"), args...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + home}, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("helm %q: %w: %s%s", args, err, out, &stderr)
	}
	return string(out), err
}

// kubeObject has what the tests read of any object in the chart.
type kubeObject struct {
	Kind     string
	Metadata kubeMetadata
	Data     map[string]string
	Rules    []struct{ Resources, Verbs []string }
	Spec     struct {
		Template struct {
			Metadata kubeMetadata
			Spec     kubePod
		}
		Selector struct {
			MatchLabels map[string]string `yaml:"matchLabels"`
		}
		Ports     []struct{ Name string }
		Endpoints []monitorEndpoint
		Groups    yaml.Node
	}
}

type kubeMetadata struct {
	Name                string
	Labels, Annotations map[string]string
}

type kubePod struct {
	HostPID        bool   `yaml:"hostPID"`
	ServiceLinks   *bool  `yaml:"enableServiceLinks"`
	Token          *bool  `yaml:"automountServiceAccountToken"`
	RuntimeClass   string `yaml:"runtimeClassName"`
	ServiceAccount string `yaml:"serviceAccountName"`
	Tolerations    []struct{ Key string }
	Containers     []kubeContainer
	Volumes        []kubeVolume
}

type kubeContainer struct {
	Args []string
	Env  []struct {
		Name, Value string
		ValueFrom   struct {
			FieldRef struct {
				FieldPath string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name     string
		Path     string `yaml:"mountPath"`
		ReadOnly bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
	Security struct {
		User         int  `yaml:"runAsUser"`
		Group        int  `yaml:"runAsGroup"`
		ReadOnlyRoot bool `yaml:"readOnlyRootFilesystem"`
		Privileged   bool
	} `yaml:"securityContext"`
	Startup   kubeProbe `yaml:"startupProbe"`
	Readiness kubeProbe `yaml:"readinessProbe"`
	Liveness  kubeProbe `yaml:"livenessProbe"`
}

type kubeProbe struct {
	HTTP struct{ Path, Port, Scheme string } `yaml:"httpGet"`
	Exec struct{ Command []string }
}

type kubeVolume struct {
	Name      string
	HostPath  struct{ Path, Type string } `yaml:"hostPath"`
	ConfigMap struct{ Name string }       `yaml:"configMap"`
	Secret    struct {
		Name string `yaml:"secretName"`
	}
}

// renderedChart holds objects by "Kind/name".
type renderedChart map[string]kubeObject

func renderChart(t *testing.T, values ...string) renderedChart {
	t.Helper()
	return renderChartAt(t, chartDir, values...)
}

func renderChartAt(t *testing.T, path string, values ...string) renderedChart {
	t.Helper()
	text, err := helmCommand(t, append([]string{chartImage}, values...), "template", "rdcd", path, "--namespace", "monitoring")
	if err != nil {
		t.Fatal(err)
	}
	chart := renderedChart{}
	for decoder := yaml.NewDecoder(bytes.NewBufferString(text)); ; {
		var object kubeObject
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return chart
		} else if err != nil {
			t.Fatalf("%v in\n%s", err, text)
		}
		chart[object.Kind+"/"+object.Metadata.Name] = object
	}
}

func (c renderedChart) pod() kubePod { return c["DaemonSet/rdcd"].Spec.Template.Spec }

func deployedFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(), "deploy", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
