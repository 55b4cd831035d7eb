"""A checkpoint to give to others: in half precision, without the state to resume from or local paths."""

import argparse
from pathlib import Path

from mmfish.engine.checkpoints import Checkpoint, write_checkpoint
from mmfish.files import require_new_file


def slim(source: Path, target: Path) -> None:
    require_new_file(target)
    checkpoint = Checkpoint.read(source)
    meta, record = checkpoint.content["meta"], checkpoint.record
    for key in ("data", "load_from"):
        meta["cfg"] = meta["cfg"].replace(repr(record["config"].get(key)), "None")
        record["config"][key] = None
    record["settings"]["data"] = record["made_splits"] = None
    record["config"].pop("work_dir", None)
    # A norm's variance may lie outside float16's range.
    weights = {name: value.half() if value.ndim > 1 else value for name, value in checkpoint.weights.items()}
    write_checkpoint(target, {"meta": meta, "state_dict": weights})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    slim(**vars(parser.parse_args()))
