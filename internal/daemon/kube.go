package daemon

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rdcd/rdcd/internal/config"
	"github.com/rdcd/rdcd/internal/health"
	"github.com/rdcd/rdcd/internal/server/kube"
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
