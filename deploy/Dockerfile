FROM golang:1.26.8-alpine AS build
WORKDIR /src
ENV CGO_ENABLED=0 GOWORK=off
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -ldflags=-s -o /txmesh ./cmd/txmesh
RUN go -C vaultplugin build -trimpath -ldflags=-s -o /txmesh-vault-plugin .

# Alpine has the certificates for TLS, and the wget of the health checks.
FROM alpine:3.22.2
# A new volume takes the owner of the folder that it is mounted on.
RUN adduser -D -u 65532 txmesh && mkdir /volumes && cd /volumes \
 && mkdir /secrets /bank /contracts /plugins bootstrap cli contracts nats redis postgres operator \
          gateway orchestrator signer sender pending-watcher replacer relayer \
 && chown -R txmesh:txmesh /volumes /secrets /bank /contracts /plugins
COPY --from=build /txmesh /txmesh-vault-plugin /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["txmesh"]
