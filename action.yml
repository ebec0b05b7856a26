name: Set up softib
description: Install softib, an InfiniBand fabric in user space, so that later steps can run RDMA programs with no adapter.
author: The softib authors
branding:
  icon: share-2
  color: blue
runs:
  using: composite
  steps:
    - name: Install rdma-core's providers and a compiler
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        # shellcheck source=/dev/null
        . scripts/install.sh
        install_packages gcc libc6-dev ibverbs-providers ibverbs-utils
    - name: Build softib and its shim
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        # shellcheck source=/dev/null
        . scripts/install.sh
        install_go
        export CGO_ENABLED=0
        go build -buildvcs=false -o "$RUNNER_TEMP/softib/bin/softib" ./cmd/softib
        go run ./internal/shim/prebuild "$(go env GOARCH)" "$RUNNER_TEMP/softib/lib/softib"
        echo "$RUNNER_TEMP/softib/bin" >>"$GITHUB_PATH"
    - name: Check the runner with a transfer
      shell: bash
      run: softib doctor
