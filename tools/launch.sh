#!/usr/bin/env bash
# Runs an mmfish command in N processes: launch.sh N COMMAND ARGUMENTS...
# For several machines, set NNODES, NODE_RANK, MASTER_ADDR and PORT. PYTHON names the interpreter.
set -euo pipefail
checkout="$(cd "$(dirname "$0")/.." && pwd)"
python="${PYTHON:-python}"
has_torch='import importlib.util, sys; sys.exit(importlib.util.find_spec("torch") is None)'
# After "make install", .venv need not be activated.
if [[ -z "${PYTHON:-}" && -x "$checkout/.venv/bin/python" ]] && ! python -c "$has_torch" 2>/dev/null; then
    python="$checkout/.venv/bin/python"
fi
# torchrun would give each process one thread, however many cores there are.
threads="$("$python" -c 'import sys, torch; print(max(torch.get_num_threads() // int(sys.argv[1]), 1))' "$1")"
export OMP_NUM_THREADS="${OMP_NUM_THREADS:-$threads}"
export PYTHONPATH="$checkout${PYTHONPATH:+:$PYTHONPATH}"
exec "$python" -m torch.distributed.run \
    --nnodes "${NNODES:-1}" --node_rank "${NODE_RANK:-0}" --nproc_per_node "$1" \
    --master_addr "${MASTER_ADDR:-127.0.0.1}" --master_port "${PORT:-29500}" \
    -m mmfish "${@:2}" --launcher pytorch
