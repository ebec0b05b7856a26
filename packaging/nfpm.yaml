# The deb and the rpm. scripts/release runs nfpm in the tree that is also the tarball.
name: softib
version: ${VERSION}
arch: ${ARCH}
section: net
maintainer: The softib authors
homepage: https://github.com/softib/softib
license: MIT
description: |
  InfiniBand stack and fabric in user space
  Runs unmodified RDMA programs with no adapter, no root and no kernel module.
contents:
  - {src: bin/softib, dst: /usr/bin/softib}
  - {src: lib/softib, dst: /usr/lib/softib, type: tree}
  - {src: share/doc/softib, dst: /usr/share/doc/softib, type: tree}
  - {src: share/doc/softib/LICENSE, dst: /usr/share/doc/softib/copyright, packager: deb}
  - {src: share/man/man1/softib.1.gz, dst: /usr/share/man/man1/softib.1.gz}
  - {src: share/bash-completion/completions/softib, dst: /usr/share/bash-completion/completions/softib}
  - {src: share/fish/vendor_completions.d/softib.fish, dst: /usr/share/fish/vendor_completions.d/softib.fish}
  - {src: share/zsh/site-functions/_softib, dst: /usr/share/zsh/vendor-completions/_softib, packager: deb}
  - {src: share/zsh/site-functions/_softib, dst: /usr/share/zsh/site-functions/_softib, packager: rpm}
overrides:
  deb:
    depends: [libc6 (>= 2.28), ibverbs-providers]
    recommends: [ibverbs-utils]
  rpm:
    depends: [glibc >= 2.28, libibverbs]
    recommends: [libibverbs-utils]
