package daemon

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/server/kube"
	"github.com/rdcd/rdcd/internal/workload"
)

// addKubernetes adds the component that tells the cluster of the node's health, if that is asked for.
func (d *daemon) addKubernetes() error {
	if !d.cfg.NodeCondition && !d.cfg.NodeTaint {
		return nil
	}
	if slices.ContainsFunc(d.cfg.Modules, func(m config.Module) bool { return strings.EqualFold(m.Name, kube.Name) }) {
		return builtInNameError(kube.Name)
	}
	client, err := kube.NewClient(d.cfg.KubeCredentials, d.version)
	if err != nil {
		return fmt.Errorf("node-condition and node-taint need the API server: %w", err)
	}
	hostname, _ := os.Hostname() // the API server's refusal then says to set node-name
	d.node.sources = append(d.node.sources, kube.NewReporter(client, kube.Options{
		// The kubelet too names a node by its host name in lower case.
		Node:      cmp.Or(d.cfg.NodeName, strings.ToLower(hostname)),
		Condition: d.cfg.NodeCondition,
		Taint:     d.cfg.NodeTaint,
		// The monitor is made later, since it needs the engine.
		Health: func() *health.Report { return d.health.Report() },
		Log:    d.log,
	}))
	return nil
}

// podOptions falls back on the API server if there are credentials for it. Without them,
// the source pods says what it lacks.
func podOptions(cfg config.Config) workload.PodOptions {
	options := workload.PodOptions{UID: cfg.PodUID, Labels: cfg.PodLabels}
	if !cfg.PodUID && len(cfg.PodLabels) == 0 {
		return options
	}
	if client, err := kube.NewClient(cfg.KubeCredentials, "pods"); err == nil {
		options.Get = func(ctx context.Context, namespace, name string) (workload.PodMetadata, error) {
			return kube.GetPodMetadata(ctx, client, namespace, name)
		}
	}
	return options
}
