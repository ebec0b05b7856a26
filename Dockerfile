# softib with its shim built, and rdma-core's providers and test programs. See docs/install.md.
FROM golang:1.26-bookworm AS build
ENV CGO_ENABLED=0 GOTOOLCHAIN=auto
WORKDIR /src
COPY . .
RUN go build -buildvcs=false -o /out/bin/softib ./cmd/softib
RUN go run ./internal/shim/prebuild "$(go env GOARCH)" /out/lib/softib
RUN mkdir -p /out/share/doc/softib && cp LICENSE /out/share/doc/softib && scripts/notices >/out/share/doc/softib/NOTICES.md

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ibverbs-providers ibverbs-utils perftest && rm -rf /var/lib/apt/lists/*
COPY --from=build /out /usr/local
CMD ["softib", "doctor"]
