# The base images are arguments, so that they can come from a mirror or be pinned by digest.
ARG GO_IMAGE=docker.io/library/golang:1.26
ARG TERRAFORM_IMAGE=docker.io/hashicorp/terraform:1.11
ARG BASE_IMAGE=gcr.io/distroless/static-debian13:nonroot

# Go cross-compiles, so no platform's image needs an emulator.
FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION
ARG COMMIT
ARG REPOSITORY
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH sh scripts/build.sh /runnerctl "$VERSION" "$COMMIT" "$REPOSITORY"

FROM $TERRAFORM_IMAGE AS terraform

FROM $BASE_IMAGE
COPY --from=terraform /bin/terraform /usr/local/bin/terraform
COPY --from=build /runnerctl /usr/local/bin/runnerctl
COPY LICENSE /usr/share/doc/runnerctl/LICENSE
# By number, since Kubernetes can check runAsNonRoot only against a number.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/runnerctl"]
CMD ["--help"]
