package kube

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"
)

const (
	conditionType = "GPUProblem"
	taintKey      = "rdcd/gpu-failed"
	taintEffect   = "NoSchedule"
	// maxConflicts bounds the attempts in a row to change a node that others keep changing.
	maxConflicts = 5
)

// nodeTaints is the part of a Node that holds its taints, and also a patch of it.
type nodeTaints struct {
	Metadata struct {
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Spec struct {
		Taints []taint `json:"taints"`
	} `json:"spec"`
}

// taint is a map so that another's taint is written back with every member it has.
type taint map[string]string

func (t taint) isOurs() bool { return t["key"] == taintKey && t["effect"] == taintEffect }

// nodeConditions is the part of a Node that holds its conditions, and also a patch of it.
type nodeConditions struct {
	Status struct {
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

type condition struct {
	Type       string    `json:"type"`
	Status     string    `json:"status"`
	Reason     string    `json:"reason"`
	Message    string    `json:"message"`
	Heartbeat  time.Time `json:"lastHeartbeatTime"`
	Transition time.Time `json:"lastTransitionTime"`
}

func (r *Reporter) nodePath() string { return "/api/v1/nodes/" + url.PathEscape(r.opts.Node) }

// syncCondition patches our condition alone: the API server merges conditions by type.
// It reads the node for an unknown verdict too, so that a lack of access shows early.
func (r *Reporter) syncCondition(ctx context.Context, v verdict) error {
	path := r.nodePath() + "/status"
	node, err := Get[nodeConditions](ctx, r.client, path)
	if err != nil || !v.known {
		return err
	}
	now := time.Now().UTC().Truncate(time.Second)
	ours := condition{Type: conditionType, Status: "False", Reason: "GPUsAreFit", Message: v.message, Heartbeat: now, Transition: now}
	if v.failed {
		ours.Status = "True"
		ours.Reason = "GPUHasFailed"
	}
	for _, old := range node.Status.Conditions {
		if old.Type == ours.Type && old.Status == ours.Status && !old.Transition.IsZero() {
			ours.Transition = old.Transition
		}
	}
	node.Status.Conditions = []condition{ours}
	return Patch(ctx, r.client, path, node)
}

// syncTaint adds or removes our taint. A patch replaces the whole list, so it names
// the version that was read, and starts again if the node has changed since.
func (r *Reporter) syncTaint(ctx context.Context, v verdict) (err error) {
	for range maxConflicts {
		err = r.tryTaint(ctx, v)
		if statusCode(err) != http.StatusConflict {
			break
		}
	}
	return err
}

func (r *Reporter) tryTaint(ctx context.Context, v verdict) error {
	node, err := Get[nodeTaints](ctx, r.client, r.nodePath())
	if err != nil || !v.known {
		return err
	}
	if slices.ContainsFunc(node.Spec.Taints, taint.isOurs) == v.failed {
		return nil
	}
	if v.failed {
		node.Spec.Taints = append(node.Spec.Taints, taint{"key": taintKey, "effect": taintEffect})
	} else {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, taint.isOurs)
	}
	return Patch(ctx, r.client, r.nodePath(), node)
}
