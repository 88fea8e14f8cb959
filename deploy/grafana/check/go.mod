module github.com/rdcd/rdcd/deploy/grafana/check

go 1.26.0

require github.com/grafana/grafana-foundation-sdk/go v0.0.22
