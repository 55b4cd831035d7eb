#!/usr/bin/env bash
# Usage: tools/dist_train.sh CONFIG N [arguments of tools/train.py]
set -euo pipefail
if (($# < 2)); then
    echo "usage: $0 CONFIG N [arguments of tools/train.py]" >&2
    exit 2
fi
exec bash "$(dirname "$0")/launch.sh" "$2" train "$1" "${@:3}"
