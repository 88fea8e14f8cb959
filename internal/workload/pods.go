package workload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	podsapi "k8s.io/kubelet/pkg/apis/pods/v1alpha1"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/source"
)

// podCacheTTL is how long the API server's answer about a pod is used.
const podCacheTTL = 30 * time.Second

// PodMetadata is the part of a pod that the kubelet's pod-resources API leaves out.
type PodMetadata struct {
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	UID       string            `json:"uid"`
	Labels    map[string]string `json:"labels"`
}

// PodOptions choose what is added to a pod's Details.
type PodOptions struct {
	UID    bool
	Labels []string
	// Get asks the API server, where the kubelet has no Pods API. It gives zero
	// metadata for a pod that is gone.
	Get func(ctx context.Context, namespace, name string) (PodMetadata, error)
}

type podName struct{ namespace, name string }

type podDetails struct {
	uid    string
	labels map[string]string
	read   time.Time
}

// podFeed finds the metadata of the pods that are on a device.
type podFeed struct {
	PodOptions
	kubelet kubelet
	uses    func() []Use
	known   map[podName]podDetails
}

func (f *podFeed) poll(ctx context.Context, _ []device.Device) pollResult {
	wanted := map[podName]bool{}
	for _, use := range f.uses() {
		if use.Pod != "" {
			wanted[podName{use.Namespace, use.Pod}] = true
		}
	}
	pods := map[podName]podDetails{}
	var err error
	if len(wanted) > 0 {
		err = f.askKubelet(ctx, wanted, pods)
	}
	if err != nil && f.Get != nil {
		err = f.askAPIServer(ctx, wanted, pods)
	}
	found := pollResult{state: source.Ready, pods: pods}
	if err != nil {
		// A pod keeps what it had, so that its series do not change during an outage.
		for name := range wanted {
			if _, ok := pods[name]; !ok {
				pods[name] = f.known[name]
			}
		}
		found.detail = "pods' UIDs and labels cannot be read: " + err.Error()
	}
	f.known = pods
	return found
}

func (f *podFeed) choose(pod PodMetadata) podDetails {
	details := podDetails{uid: clean(pod.UID), read: time.Now()}
	for _, key := range f.Labels {
		if value := clean(pod.Labels[key]); value != "" {
			if details.labels == nil {
				details.labels = map[string]string{}
			}
			details.labels[key] = value
		}
	}
	return details
}

func (f *podFeed) askAPIServer(ctx context.Context, wanted map[podName]bool, pods map[podName]podDetails) error {
	for name := range wanted {
		known := f.known[name]
		if time.Since(known.read) < podCacheTTL {
			pods[name] = known
			continue
		}
		pod, err := f.Get(ctx, name.namespace, name.name)
		if err != nil {
			return err
		}
		if pod.UID == "" { // deleted, while its containers are still stopping
			known.read = time.Now()
			pods[name] = known
		} else {
			pods[name] = f.choose(pod)
		}
	}
	return nil
}

func (f *podFeed) askKubelet(ctx context.Context, wanted map[podName]bool, pods map[podName]podDetails) error {
	resources, err := f.kubelet.find()
	if err != nil {
		return err
	}
	socket := filepath.Join(filepath.Dir(resources), "../pods-api/pods-api.sock")
	reply, err := callKubelet(ctx, socket, func(conn *grpc.ClientConn) (*podsapi.ListPodsResponse, error) {
		return podsapi.NewPodsClient(conn).ListPods(ctx, &podsapi.ListPodsRequest{})
	})
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no Pods API at %s; before Kubernetes 1.37, give the daemon a token that may get pods", socket)
	}
	for _, encoded := range reply.GetPods() {
		pod := decodePod(encoded)
		if name := (podName{pod.Namespace, pod.Name}); wanted[name] {
			pods[name] = f.choose(pod)
		}
	}
	return err
}

// decodePod reads the metadata of a core/v1 Pod by field number, since importing the
// generated type would add several times this program's own code to the binary.
func decodePod(encoded []byte) PodMetadata {
	const metadata, name, namespace, uid, labels, entryKey, entryValue = 1, 1, 3, 5, 11, 1, 2
	meta := lastField(encoded, metadata)
	pod := PodMetadata{
		Name: string(lastField(meta, name)), Namespace: string(lastField(meta, namespace)), UID: string(lastField(meta, uid)),
		Labels: map[string]string{},
	}
	for _, entry := range bytesFields(meta, labels) {
		pod.Labels[string(lastField(entry, entryKey))] = string(lastField(entry, entryValue))
	}
	return pod
}

// bytesFields returns the values of a message's string or message field, up to any damage.
func bytesFields(message []byte, field protowire.Number) (values [][]byte) {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			break
		}
		if number == field && kind == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tagLength:])
			values = append(values, value)
		}
		message = message[length:]
	}
	return values
}

func lastField(message []byte, field protowire.Number) []byte {
	values := bytesFields(message, field)
	if len(values) == 0 {
		return nil
	}
	return values[len(values)-1]
}
