# CONTRIBUTING.md describes these targets.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
COMMIT  ?= $(shell git rev-parse HEAD 2>/dev/null || echo unknown)
ARCH    ?= $(shell go env GOARCH)
ARCHS   ?= amd64 arm64
BUILD    = go build -ldflags '-s -w -X main.version=$(VERSION) -X main.commit=$(COMMIT)'

# Each other setting compiles every dependency once more. Only the race detector and libpcap need cgo, and they share one build.
export CGO_ENABLED = 0

# Where hack/install-tools puts what Debian does not have.
export DNSPROBE_TOOLS ?= /var/tmp/dnsprobe-tools
export PATH := $(PATH):$(DNSPROBE_TOOLS)/bin

# A few seconds for each target. A count, unlike a deadline, does the same work on any machine.
FUZZTIME ?= 3000x
STRESS   ?= 1h
# The release that the benchmark compares with.
RELEASED ?= 8f09c1d

.PHONY: bpf check-bpf check-kernels build image push generate tools test race vet lint fuzz score e2e release-check bench stress ci FORCE
.NOTPARALLEL:

build:
	$(BUILD) -o bin/dnsprobe ./cmd/dnsprobe

bin/linux-%: FORCE
	GOOS=linux GOARCH=$* $(BUILD) -o $@/ ./cmd/dnsprobe ./cmd/dnsprobe-gateway ./cmd/dnsprobe-hub

image: bin/linux-$(ARCH)
	mkdir -p dist
	go run ./hack/image -name localhost/dnsprobe:dev -o dist/dnsprobe-image.tar $(ARCH)=$<

push:
	$(if $(IMAGE),,$(error name the image: make push IMAGE=registry/name:tag))
	$(MAKE) $(ARCHS:%=bin/linux-%)
	go run ./hack/image -name '$(IMAGE)' $(foreach arch,$(ARCHS),$(arch)=bin/linux-$(arch))

generate:
	go run ./dashboards/gen
	go run ./hack/schema

BPF = internal/collect/identity/bpf
# compile-bpf writes the object to a file. Its bytes depend on the compiler's version.
compile-bpf = cd $(BPF) && clang-14 -O2 -g -Wall -Werror -target bpfel -fdebug-compilation-dir=. \
	-I/usr/include/$$(gcc -dumpmachine) -c sockets.c -o $(1) && llvm-strip-14 -g $(1)

bpf:
	$(call compile-bpf,sockets.o)

check-bpf:
	mkdir -p bin
	$(call compile-bpf,$(CURDIR)/bin/sockets.o)
	cmp bin/sockets.o $(BPF)/sockets.o

check-kernels:
	hack/check-kernels

tools:
	hack/install-tools

test:
	go test ./...

# Only the packages that start goroutines. The agent's tests run the others beside those.
race:
	CGO_ENABLED=1 go test -race ./cmd/dnsprobe ./internal/live ./pkg/capture $(addprefix ./internal/collect/,agent metrics pods source)
	CGO_ENABLED=1 go test -race $(addprefix ./internal/transport/,client gateway push relay wire) -skip AmongAbridgedNodes
	CGO_ENABLED=1 go test -race ./internal/hub -run AgentsLoseNothing
	CGO_ENABLED=1 go test -race -tags pcap ./cmd/dnsprobe -run 'LiveCapture|Rejections'

vet:
	go vet -tags e2e ./...
	CGO_ENABLED=1 go vet -tags pcap ./pkg/capture

lint: check-bpf
	golangci-lint run --build-tags e2e ./...
	CGO_ENABLED=1 golangci-lint run --build-tags pcap ./pkg/capture
	actionlint

fuzz:
	hack/fuzz $(FUZZTIME)

score: build
	$(if $(CORPUS),,$(error name the folder of the corpora: make score CORPUS=DIR))
	go build -o bin/ ./hack/aslive ./hack/viahub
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
	python3 $(CORPUS)/score verdicts bin/dnsprobe --min 93
	python3 $(CORPUS)/score days bin/dnsprobe --min 94
	python3 $(CORPUS)/score faults bin/viahub
	python3 $(CORPUS)/score verdicts bin/viahub --min 93
	python3 $(CORPUS)/score cluster bin/dnsprobe --findings
	python3 $(CORPUS)/score public bin/dnsprobe

e2e: tools build image
	hack/e2e

# What only a release needs. Each of these compiles all dependencies afresh.
release-check: fuzz check-kernels
	hack/release-check
	goreleaser build --snapshot --clean --parallelism 1
	$(MAKE) $(ARCHS:%=bin/linux-%)

bin/dnsprobe-$(RELEASED):
	src=$$(mktemp -d) && git archive $(RELEASED) | tar -x -C $$src && go build -C $$src -o $(CURDIR)/$@ ./cmd/dnsprobe && rm -r $$src

bench: build image bin/dnsprobe-$(RELEASED)
	hack/install-tools bench
	CGO_ENABLED=1 go build -tags pcap -o bin/dnsprobe-pcap ./cmd/dnsprobe
	go build -o bin/gen ./hack/bench/gen
	go run ./hack/bench bin/dnsprobe bin/dnsprobe-$(RELEASED)
	go test ./internal/collect/store -run '^$$' -bench Day
	go test ./internal/transport/client -run '^$$' -bench Large -cpu 1
	go test ./internal/hub -run '^$$' -bench Large -timeout 30m
	go test ./internal/collect/identity -run '^$$' -bench .
	hack/e2e -test.run='^$$' -test.bench=. -test.benchtime=1x

stress: tools build image
	go test ./internal/hub -run '^$$' -bench Soak -benchtime=1x
	hack/e2e -test.run='^$$' -test.bench=Stress -test.benchtime=1x -test.timeout=2h -stress=$(STRESS)

# With everything installed, a test that would be skipped fails instead.
ci: export DNSPROBE_TEST_ALL = 1
ci: tools test vet lint race $(if $(CORPUS),score) e2e
