// Package metricssvc is the generated code for the health call of AMD's Kubernetes device plugin.
package metricssvc
