# Build this image from the repository's root: docker build -f deploy/Dockerfile -t sandstile .

ARG BUILDER=golang:1.26
FROM ${BUILDER} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /image/usr/local/bin/sandstile ./cmd/sandstile
# A new volume takes the owner of the folder that it is mounted on.
RUN mkdir -p /image/etc/ssl/certs /image/etc/sandstile /owned/var/lib/sandstile /owned/sandstile /owned/run/sandstile \
 && cp /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/

FROM scratch
COPY --from=build /image/ /
COPY --from=build --chown=65532:65532 /owned/ /
USER 65532:65532
ENV PATH=/usr/local/bin SANDSTILE_STATE=/var/lib/sandstile XDG_CONFIG_HOME=/etc
# SQLite needs temporary files for large sorts, and the state volume may be the only writable folder.
ENV SQLITE_TMPDIR=/var/lib/sandstile
VOLUME /var/lib/sandstile
EXPOSE 3128 3129
HEALTHCHECK --interval=3s --timeout=5s --start-period=30s CMD ["sandstile", "health"]
ENTRYPOINT ["sandstile"]
CMD ["serve"]
