package fleet

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Selection narrows a question. It keeps PromQL matchers on the labels of nodes
// apart from those on the labels of workloads, which only some series have.
type Selection struct{ nodes, workloads []string }

// ParseSelection reads terms such as cluster=east and namespace=~"ml-.*".
func ParseSelection(terms []string) (s Selection, _ error) {
	syntax := regexp.MustCompile(`^\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*(.*?)\s*$`)
	for _, term := range terms {
		parts := syntax.FindStringSubmatch(term)
		if parts == nil {
			return s, fmt.Errorf("--select: %q is not LABEL=VALUE; the other operators are !=, =~ and !~", term)
		}
		name, operator, value := parts[1], parts[2], parts[3]
		if unquoted, err := strconv.Unquote(value); err == nil {
			value = unquoted
		}
		if _, err := regexp.Compile(value); err != nil && strings.HasSuffix(operator, "~") {
			return s, fmt.Errorf("--select %s: %w", name, err)
		}
		matcher := name + operator + strconv.Quote(value)
		switch {
		case isFinerThanWorkload(name):
			return s, fmt.Errorf("--select takes the labels of nodes and workloads, and %s is neither", name)
		case isWorkloadLabel(name):
			s.workloads = append(s.workloads, matcher)
		default:
			s.nodes = append(s.nodes, matcher)
		}
	}
	return s, nil
}

func isFinerThanWorkload(name string) bool {
	return slices.Contains([]string{"gpu", "pci", "partition", "container"}, name)
}

func isWorkloadLabel(name string) bool {
	return strings.HasPrefix(name, "label_") ||
		slices.Contains([]string{"namespace", "pod", "pod_uid", "job_id", "job_partition", "user", "account"}, name)
}

// node returns the selector of a metric that has no workload's labels.
func (s Selection) node(metric string, more ...string) string {
	matchers := slices.Concat(s.nodes, more)
	if len(matchers) == 0 {
		return metric
	}
	return metric + "{" + strings.Join(matchers, ", ") + "}"
}

// workload returns the selector of a workload's metric.
func (s Selection) workload(metric string) string { return s.node(metric, s.workloads...) }

// on narrows the selection to some nodes.
func (s Selection) on(nodes ...string) Selection {
	quoted := make([]string, len(nodes))
	for i, node := range nodes {
		quoted[i] = regexp.QuoteMeta(node)
	}
	s.nodes = append(slices.Clip(s.nodes), "instance=~"+strconv.Quote(strings.Join(quoted, "|")))
	return s
}

// job narrows the selection to a batch job, or to the pods that match a pattern.
func (s Selection) job(id string) (Selection, error) {
	var matchers []string
	switch parts := strings.Split(id, "/"); {
	case slices.Contains(parts, ""):
	case len(parts) == 3 && parts[0] == "pod":
		matchers = []string{globMatcher("namespace", parts[1]), globMatcher("pod", parts[2]), `pod!=""`}
	case len(parts) == 1, len(parts) == 2 && slices.Contains([]string{"job", "slurm", "pbs", "lsf", "flux"}, parts[0]):
		matchers = []string{"job_id=" + strconv.Quote(parts[len(parts)-1])}
	}
	if matchers == nil {
		return s, fmt.Errorf("%q is not a job such as 4242, slurm/4242 or 'pod/NAMESPACE/train-*'", id)
	}
	s.workloads = slices.Concat(s.workloads, matchers)
	return s, nil
}

func globMatcher(name, pattern string) string {
	return name + "=~" + strconv.Quote(strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*"))
}
