package kube

import (
	"context"
	"net/http"
	"net/url"

	"github.com/rdcd/rdcd/internal/workload"
)

// GetPodMetadata reads a pod's UID and labels. They are empty for a pod that does not exist.
func GetPodMetadata(ctx context.Context, c *Client, namespace, name string) (workload.PodMetadata, error) {
	type pod struct {
		Metadata workload.PodMetadata `json:"metadata"`
	}
	// Version 0 lets the API server answer from its cache.
	found, err := Get[pod](ctx, c, "/api/v1/namespaces/"+url.PathEscape(namespace)+"/pods/"+url.PathEscape(name)+"?resourceVersion=0")
	if statusCode(err) == http.StatusNotFound {
		err = nil
	}
	return found.Metadata, err
}
