.PHONY: help build demo test lint generate record check-proto ci release check-deb

# The nearest tag, such as v1.2.3, unless given: make release VERSION=1.2.3
VERSION ?= $(or $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)),0.0.0-dev)
GORELEASER_VERSION := 2.11.2
GORELEASER ?= .tools/goreleaser-$(GORELEASER_VERSION)/bin/goreleaser

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build ./rdcd
	CGO_ENABLED=0 go build -trimpath -o rdcd ./cmd/rdcd

demo: ## Run a simulated node
	go run ./cmd/rdcd --demo

test: ## Run the tests
	go test -timeout 20m ./...

lint: ## Run golangci-lint
	golangci-lint run

generate: ## Regenerate the gRPC code, docs/reference/fields.md and the kernels' PTX
	buf generate
	go test ./internal/field -run TestTheFieldReferenceIsCurrent -update
	go test ./internal/source/kernels -run TestThePTXIsCurrent -update

record: ## Add new fields, metrics, flags and protos to the lists that guard them
	go test ./e2e -run Released -compat.record
	.ci/check-api --record

check-proto: ## Lint the protos, and check that their Go code is current
	buf lint
	buf format --diff --exit-code
	out=$$(mktemp -d) && buf generate -o $$out && diff -r -x '*.proto' -x doc.go $$out/api/proto api/proto && rm -r $$out

ci: ## Install the tools and run all that CI runs
	.ci/run

release: $(GORELEASER) ## Build the debs, rpms and tarballs into dist/
	VERSION=$(VERSION) SOURCE_DATE_EPOCH=$$(git log -1 --format=%ct) $(GORELEASER) release --snapshot --clean

check-deb: ## As root, after release: try the deb under systemd in a debootstrap root
	deploy/package/check-deb dist/rdcd_*_$$(dpkg --print-architecture).deb

.tools/goreleaser-%/bin/goreleaser:
	micromamba create -q -y -p "$(CURDIR)/.tools/goreleaser-$*" --override-channels -c conda-forge goreleaser=$*
