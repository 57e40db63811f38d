#!/bin/sh
# Builds one static runnerctl from the module in the current directory.
#
#   scripts/build.sh OUTPUT [VERSION [COMMIT [REPOSITORY]]]
#
# The release, the image and the action all build through this file. They get
# the same binary that way, and share Go's cache: any other flag means a cold
# build of some minutes. GOOS and GOARCH choose the platform.
set -eu

output=${1:?usage: scripts/build.sh OUTPUT [VERSION [COMMIT [REPOSITORY]]]}
CGO_ENABLED=0 GOWORK=off exec go build -trimpath -buildvcs=false \
	-ldflags "-s -w ${2:+-X main.version=$2} ${3:+-X main.commit=$3} ${4:+-X main.repository=$4}" \
	-o "$output" ./cmd/runnerctl
