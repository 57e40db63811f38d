#!/usr/bin/env bash
# Builds a release's archives and their checksums.
#
#   scripts/release.sh VERSION [OS/ARCH...]
#
# With no platform named it builds all six. DIST is where the files go (dist/),
# and COMMIT is the commit to stamp (HEAD). GITHUB_REPOSITORY, where it is set, is
# stamped too: the workflows that the release writes get the action from there.
set -euo pipefail

readonly all_platforms=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64)

refuse() {
	echo "release.sh: $*" >&2
	exit 2
}

version=${1:-}
[[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] ||
	refuse "\"$version\" is not a version: run it like scripts/release.sh v1.2.3 [linux/amd64...]"
shift
(($#)) || set -- "${all_platforms[@]}"
for platform; do
	[[ " ${all_platforms[*]} " == *" $platform "* ]] ||
		refuse "\"$platform\" is not a platform: choose from ${all_platforms[*]}"
done

root=$(cd "$(dirname "$0")/.." && pwd)
commit=${COMMIT:-$(git -C "$root" rev-parse HEAD)}
mkdir -p "${DIST:=$root/dist}"
cd "$DIST"
stage=$(mktemp -d "$PWD/stage.XXXXXX")
trap 'rm -rf "$stage"' EXIT
cp "$root/LICENSE" "$stage"

# The names carry no version, so that releases/latest/download/NAME works.
# install.sh relies on them.
archives=()
for platform; do
	os=${platform%/*} arch=${platform#*/} binary=runnerctl
	[[ $os != windows ]] || binary=runnerctl.exe
	archive=runnerctl_${os}_$arch.tar.gz
	echo "building $archive" >&2
	(cd "$root" && GOOS=$os GOARCH=$arch sh scripts/build.sh "$stage/$binary" "$version" "$commit" "${GITHUB_REPOSITORY:-}")
	tar -czf "$archive" --owner=0 --group=0 --numeric-owner -C "$stage" "$binary" LICENSE
	archives+=("$archive")
done

sed "s|^files=.*|files=${GITHUB_SERVER_URL:-https://github.com}/${GITHUB_REPOSITORY:-OWNER/runnerctl}/releases/download/$version|" "$root/scripts/get.sh" >get.sh

if command -v sha256sum >/dev/null; then
	sha256sum "${archives[@]}"
else
	shasum -a 256 "${archives[@]}"
fi | tee checksums.txt
