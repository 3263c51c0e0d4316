# CONTRIBUTING.md describes these targets.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
COMMIT  ?= $(shell git rev-parse HEAD 2>/dev/null || echo unknown)
ARCH    ?= $(shell go env GOARCH)
ARCHS   ?= amd64 arm64
BUILD    = CGO_ENABLED=0 go build -ldflags '-s -w -X main.version=$(VERSION) -X main.commit=$(COMMIT)'
RUN      = CGO_ENABLED=0 go run

# Where hack/install-tools puts what Debian does not have.
export DNSPROBE_TOOLS ?= /var/tmp/dnsprobe-tools
export PATH := $(PATH):$(DNSPROBE_TOOLS)/bin

# A few seconds for each target. A count, unlike a deadline, does the same work on any machine.
FUZZTIME ?= 3000x

.PHONY: build image push generate tools test race vet lint fuzz score e2e release-check cross bench ci FORCE
.NOTPARALLEL:

build:
	$(BUILD) -o bin/dnsprobe ./cmd/dnsprobe

bin/linux-%: FORCE
	GOOS=linux GOARCH=$* $(BUILD) -o $@/ ./cmd/dnsprobe ./cmd/dnsprobe-gateway

image: bin/linux-$(ARCH)
	mkdir -p dist
	$(RUN) ./hack/image -name localhost/dnsprobe:dev -o dist/dnsprobe-image.tar $(ARCH)=$<

push:
	$(if $(IMAGE),,$(error name the image: make push IMAGE=registry/name:tag))
	$(MAKE) $(ARCHS:%=bin/linux-%)
	$(RUN) ./hack/image -name '$(IMAGE)' $(foreach arch,$(ARCHS),$(arch)=bin/linux-$(arch))

generate: build
	$(RUN) ./dashboards/gen
	$(RUN) ./hack/picture bin/dnsprobe >docs/output.svg

tools:
	hack/install-tools

test:
	go test ./...

# Only packages that have tests, since the gateway's libraries take minutes to compile.
# analyze and diagnose start no goroutine, and the agent's tests run them beside others.
race:
	CGO_ENABLED=1 go test -race $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | grep -vE '/(analyze|diagnose)$$')

vet:
	CGO_ENABLED=1 go vet -tags e2e ./...
	CGO_ENABLED=1 go vet -tags pcap ./pkg/capture

lint: build
	$(RUN) ./hack/picture bin/dnsprobe | diff docs/output.svg -
	CGO_ENABLED=1 golangci-lint run --build-tags e2e ./...
	CGO_ENABLED=1 golangci-lint run --build-tags pcap ./pkg/capture
	actionlint

fuzz:
	hack/fuzz $(FUZZTIME)

score: build
	$(if $(CORPUS),,$(error name the folder of the corpora: make score CORPUS=DIR))
	CGO_ENABLED=0 go build -o bin/aslive ./hack/aslive
	python3 $(CORPUS)/score resolvers bin/dnsprobe --min 99.9
	python3 $(CORPUS)/score resolvers bin/dnsprobe --blind --min 99.9
	python3 $(CORPUS)/score resolvers bin/aslive --min 99.5
	python3 $(CORPUS)/score resolvers bin/aslive --blind --min 99.5
	python3 $(CORPUS)/score clients bin/dnsprobe --min 99.5
	python3 $(CORPUS)/score clients bin/dnsprobe --blind --min 99.5
	python3 $(CORPUS)/score clients bin/aslive --min 99.5
	python3 $(CORPUS)/score clients bin/aslive --blind --min 99.5
	python3 $(CORPUS)/score advice bin/dnsprobe
	python3 $(CORPUS)/score faults bin/dnsprobe
	python3 $(CORPUS)/score cluster bin/dnsprobe --findings
	python3 $(CORPUS)/score public bin/dnsprobe

e2e: tools build image
	hack/e2e
	MINICLUSTER_PROXY_MODE=nftables hack/e2e -test.run='CountsAreExact|LossFindings'

release-check:
	hack/release-check

cross:
	goreleaser build --snapshot --clean --parallelism 1
	$(MAKE) $(ARCHS:%=bin/linux-%)

bench: build image
	hack/install-tools bench
	CGO_ENABLED=1 go build -tags pcap -o bin/dnsprobe-pcap ./cmd/dnsprobe
	CGO_ENABLED=0 go build -o bin/gen ./hack/bench/gen
	$(RUN) ./hack/bench bin/dnsprobe
	go test ./internal/store -run '^$$' -bench Day
	go test ./internal/cluster -run '^$$' -bench Large -cpu 1
	hack/e2e -test.run='^$$' -test.bench=. -test.benchtime=1x

# With everything installed, a test that would be skipped fails instead.
ci: export DNSPROBE_TEST_ALL = 1
ci: tools test vet lint race fuzz $(if $(CORPUS),score) e2e release-check
