package workload

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/encoding/protowire"
	podsapi "k8s.io/kubelet/pkg/apis/pods/v1alpha1"
)

func wireField(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

// encodedPod has the field numbers of apimachinery's generated.proto, and a generation between them.
var encodedPod = slices.Concat(wireField(1,
	wireField(1, []byte("a")), wireField(3, []byte("ml")), wireField(5, []byte("uid-a")), []byte{7 << 3, 1},
	wireField(11, wireField(1, []byte("team")), wireField(2, []byte("vision"))),
	wireField(11, wireField(1, []byte("other")), wireField(2, []byte("x"))),
), wireField(2, wireField(1, []byte("a volume"))))

type podsServer struct {
	podsapi.UnimplementedPodsServer
}

func (podsServer) ListPods(context.Context, *podsapi.ListPodsRequest) (*podsapi.ListPodsResponse, error) {
	return &podsapi.ListPodsResponse{Pods: [][]byte{encodedPod}}, nil
}

func podOnAGPU() []Use { return []Use{{Workload: Workload{Namespace: "ml", Pod: "a"}}} }

func podSummary(found pollResult) string {
	pod := found.pods[podName{"ml", "a"}]
	return fmt.Sprint(pod.uid, " ", pod.labels)
}

func TestThePodsAPISparesTheAPIServer(t *testing.T) {
	t.Chdir(tree(t, map[string]string{"pods-api/.keep": ""})) // the whole path may be too long for a socket
	listener, err := net.Listen("unix", "pods-api/pods-api.sock")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	podsapi.RegisterPodsServer(server, podsServer{})
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	defer server.Stop()
	f := podFeed{kubelet: kubelet{socket: filepath.Join("pod-resources", "kubelet.sock")}, uses: podOnAGPU}
	f.Labels = []string{"team", "absent"}
	f.Get = func(context.Context, string, string) (PodMetadata, error) { return PodMetadata{}, os.ErrInvalid }
	if found := f.poll(t.Context(), nil); podSummary(found) != "uid-a map[team:vision]" || found.detail != "" {
		t.Errorf("got %+v", found)
	}
}

func TestTheAPIServerIsAskedRarelyAndItsOutageChangesNoLabel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		f := podFeed{kubelet: kubelet{root: t.TempDir()}, uses: podOnAGPU}
		f.Labels = []string{"team"}
		f.Get = func(context.Context, string, string) (PodMetadata, error) {
			calls++
			if calls > 1 {
				return PodMetadata{}, errors.New("down")
			}
			return PodMetadata{UID: "u", Labels: map[string]string{"team": "t"}}, nil
		}
		for _, wantCalls := range []int{1, 1, 2} {
			found := f.poll(t.Context(), nil)
			if podSummary(found) != "u map[team:t]" || calls != wantCalls || (found.detail != "") != (calls > 1) {
				t.Errorf("after %d calls: %+v", calls, found)
			}
			time.Sleep(podCacheTTL / 2)
		}
	})
}

func FuzzDecodePod(f *testing.F) {
	f.Add(encodedPod)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if pod := decodePod(encoded); len(pod.Name)+len(pod.UID) > len(encoded) {
			t.Errorf("%x gives %+v", encoded, pod)
		}
	})
}
