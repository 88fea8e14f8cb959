.PHONY: help build demo test lint generate check-proto ci

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build ./rdcd
	CGO_ENABLED=0 go build -trimpath -o rdcd ./cmd/rdcd

demo: ## Run a simulated node
	go run ./cmd/rdcd --demo

test: ## Run the tests
	go test ./...

lint: ## Run golangci-lint
	golangci-lint run

generate: ## Regenerate the gRPC code and docs/fields.md
	buf generate
	go test ./internal/field -run TestTheFieldReferenceIsCurrent -update

check-proto: ## Lint the protos, and check that their Go code is current
	buf lint
	buf format --diff --exit-code
	out=$$(mktemp -d) && buf generate -o $$out && diff -r -x '*.proto' -x doc.go $$out/api/proto api/proto && rm -r $$out

ci: ## Install the tools and run all that CI runs
	.ci/run
