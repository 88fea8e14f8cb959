// Package kube tells Kubernetes of the node's health, as a condition and a taint.
//
// It uses only client-go's transport, which handles TLS and the rotating token.
// The packages above that one are several times its size, and build their type
// registries at the start of the daemon and of every worker, on every node.
package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/transport"
)

// ServiceAccountDir is where the kubelet mounts a pod's token and ca.crt.
const ServiceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

const (
	requestTimeout = 10 * time.Second
	// maxReplyBytes is above the 3 MiB to which the API server limits an object.
	maxReplyBytes = 4 << 20
)

// Client calls the API server. It is safe for concurrent use.
type Client struct {
	server string
	http   *http.Client
}

// NewClient returns a client of the API server that the pod's environment names,
// with the token and ca.crt in dir. It does not connect.
func NewClient(dir, version string) (*Client, error) {
	host := os.Getenv("KUBERNETES_SERVICE_HOST")
	port := os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return nil, errors.New("KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not both set; outside a pod, set them to the API server's address")
	}
	roundTripper, err := transport.New(&transport.Config{
		UserAgent:       "rdcd/" + version,
		BearerTokenFile: filepath.Join(dir, "token"),
		TLS:             transport.TLSConfig{CAFile: filepath.Join(dir, "ca.crt")},
	})
	if err != nil {
		return nil, fmt.Errorf("%w; mount a service account's token, or set kube-credentials", err)
	}
	return &Client{
		server: "https://" + net.JoinHostPort(host, port),
		http:   &http.Client{Transport: roundTripper, Timeout: requestTimeout},
	}, nil
}

// StatusError is a refusal by the API server.
type StatusError struct {
	Code    int    `json:"-"`
	Message string `json:"message"`
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("the API server answers %d: %s", e.Code, e.Message)
}

// statusCode returns the HTTP status of a refusal, and 0 for any other error.
func statusCode(err error) int {
	if refusal, ok := errors.AsType[*StatusError](err); ok {
		return refusal.Code
	}
	return 0
}

// Get reads the object at a path, such as /api/v1/nodes/n7, into those members that T has.
func Get[T any](ctx context.Context, c *Client, path string) (T, error) {
	var object T
	reply, err := c.call(ctx, http.MethodGet, path, nil)
	if err != nil {
		return object, err
	}
	err = json.Unmarshal(reply, &object)
	return object, err
}

// Patch applies a strategic merge patch to the object at a path.
func Patch[T any](ctx context.Context, c *Client, path string, patch T) error {
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	_, err = c.call(ctx, http.MethodPatch, path, body)
	return err
}

func (c *Client) call(ctx context.Context, method, path string, patch []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(patch))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	if patch != nil {
		request.Header.Set("Content-Type", "application/strategic-merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxReplyBytes))
	if err != nil {
		return nil, fmt.Errorf("reading the reply to %s %s: %w", method, path, err)
	}
	if response.StatusCode != http.StatusOK {
		refusal := &StatusError{Code: response.StatusCode, Message: http.StatusText(response.StatusCode)}
		_ = json.Unmarshal(reply, refusal) // a proxy's reply is not JSON
		return nil, refusal
	}
	return reply, nil
}
