#!/usr/bin/env bash
# Usage: tools/dist_test.sh CONFIG CHECKPOINT N [arguments of tools/test.py]
set -euo pipefail
if (($# < 3)); then
    echo "usage: $0 CONFIG CHECKPOINT N [arguments of tools/test.py]" >&2
    exit 2
fi
exec bash "$(dirname "$0")/launch.sh" "$3" test "$1" "$2" "${@:4}"
