name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v2
      # Network namespaces and the lab cluster need root, and root's git needs to trust the checkout.
      - run: sudo git config --system --add safe.directory '*'
      - run: sudo env "PATH=$PATH" make ci
