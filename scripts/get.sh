#!/bin/sh
# Installs a release of runnerctl for a person, in BIN (~/.local/bin). Each release
# has a copy of this file, in which release.sh has filled in the address below.
set -eu
files=https://github.com/OWNER/runnerctl/releases/latest/download

# One function, so that a download which is cut short runs nothing.
main() {
	bin=${BIN:-$HOME/.local/bin}
	archive=runnerctl_$(uname -s | tr '[:upper:]' '[:lower:]')_$(uname -m | sed -e s/x86_64/amd64/ -e s/aarch64/arm64/).tar.gz
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	for name in "$archive" checksums.txt; do
		curl -fsSL -o "$work/$name" "$files/$name" || {
			echo "cannot download $files/$name" >&2
			exit 1
		}
	done
	sum=$(cd "$work" && { sha256sum "$archive" 2>/dev/null || shasum -a 256 "$archive"; })
	grep -qxF "$sum" "$work/checksums.txt" || {
		echo "$archive does not match its checksum, so nothing is installed" >&2
		exit 1
	}
	tar -xzf "$work/$archive" -C "$work" runnerctl
	mkdir -p "$bin"
	mv -f "$work/runnerctl" "$bin/runnerctl"
	echo "Installed $("$bin/runnerctl" version) in $bin."
	case :$PATH: in
	*:"$bin":*) ;;
	*) echo "Put that on your PATH: export PATH=\"$bin:\$PATH\"" ;;
	esac
}
main
