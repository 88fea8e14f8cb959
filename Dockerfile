# Any base with glibc will do. For the profiler, name a ROCm image, and the package
# that holds librdc_rocp.so if the image lacks it. See docs/guide/install.md.
ARG BASE=debian:12-slim

FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY api api
COPY cmd cmd
COPY internal internal
ARG TARGETARCH
ARG VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /out/rdcd ./cmd/rdcd

FROM $BASE
USER 0
ARG PACKAGES
RUN if [ -n "$PACKAGES" ]; then \
        apt-get update && \
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $PACKAGES && \
        rm -rf /var/lib/apt/lists/*; \
    fi
RUN echo 'rdcd:x:65532:65532::/var/lib/rdcd:/usr/sbin/nologin' >>/etc/passwd && \
    echo 'rdcd:x:65532:' >>/etc/group && \
    install -d -o 65532 -g 65532 /run/rdcd /var/lib/rdcd
COPY --from=build /out/rdcd /usr/bin/rdcd
# A number, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
EXPOSE 5000
ENTRYPOINT ["/usr/bin/rdcd"]
