#!/bin/sh
# Installs FFmpeg with the system's package manager, unless it is there already.
set -eu

if command -v ffmpeg >/dev/null; then exit 0; fi

as_root() {
    echo "FFmpeg is missing, so running: $*" >&2
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

if command -v apt-get >/dev/null; then
    as_root apt-get update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ffmpeg
elif command -v dnf >/dev/null; then
    as_root dnf install --assumeyes ffmpeg-free
elif command -v pacman >/dev/null; then
    as_root pacman --sync --noconfirm ffmpeg
elif command -v brew >/dev/null; then
    echo "FFmpeg is missing, so running: brew install ffmpeg" >&2
    brew install ffmpeg
else
    echo "FFmpeg is missing. Install it with its shared libraries, for example: conda install -c conda-forge ffmpeg" >&2
    exit 1
fi
