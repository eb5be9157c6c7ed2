#!/bin/sh
# Installs ffmpeg or chromium with the system's package manager, unless it is there already.
set -eu
program=$1

if command -v "$program" >/dev/null; then exit 0; fi
if [ "$program" = chromium ]; then
    for other in chromium-browser google-chrome; do
        if command -v $other >/dev/null; then exit 0; fi
    done
fi

run() {
    echo "$program is missing, so running: $*" >&2
    "$@"
}
as_root() {
    if [ "$(id -u)" -eq 0 ]; then run "$@"; else run sudo "$@"; fi
}

if command -v apt-get >/dev/null; then
    as_root apt-get update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$program"
elif command -v dnf >/dev/null; then
    as_root dnf install --assumeyes "$(echo "$program" | sed s/ffmpeg/ffmpeg-free/)"
elif command -v pacman >/dev/null; then
    as_root pacman --sync --noconfirm "$program"
elif command -v brew >/dev/null; then
    run brew install "$program"
else
    echo "$program is missing. Install it, and put it on the PATH. FFmpeg needs its shared libraries too." >&2
    exit 1
fi
