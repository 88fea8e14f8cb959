apiVersion: v2
name: rdcd
description: GPU telemetry for Prometheus and gRPC, with the pod on each GPU
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [gpu, monitoring, prometheus]
