# CONTRIBUTING.md describes these targets.

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
COMMIT  ?= $(shell git rev-parse HEAD 2>/dev/null || echo unknown)
ARCH    ?= $(shell go env GOARCH)
BUILD    = CGO_ENABLED=0 go build -ldflags '-s -w -X main.version=$(VERSION) -X main.commit=$(COMMIT)'
RUN      = CGO_ENABLED=0 go run

# Where hack/install-tools puts what Debian does not have.
export DNSPROBE_TOOLS ?= /var/tmp/dnsprobe-tools
export PATH := $(PATH):$(DNSPROBE_TOOLS)/bin

.PHONY: build image push test race vet lint fuzz stress score e2e release-check bench generate tools ci FORCE

build:
	$(BUILD) -o bin/dnsprobe ./cmd/dnsprobe

bin/linux-%/dnsprobe: FORCE
	GOOS=linux GOARCH=$* $(BUILD) -o $@ ./cmd/dnsprobe

image: bin/linux-$(ARCH)/dnsprobe
	mkdir -p dist
	$(RUN) ./hack/image -name localhost/dnsprobe:dev -o dist/dnsprobe-image.tar $(ARCH)=$<

push:
	$(if $(IMAGE),,$(error name the image: make push IMAGE=registry/name:tag))
	$(MAKE) bin/linux-amd64/dnsprobe bin/linux-arm64/dnsprobe
	$(RUN) ./hack/image -name '$(IMAGE)' amd64=bin/linux-amd64/dnsprobe arm64=bin/linux-arm64/dnsprobe
