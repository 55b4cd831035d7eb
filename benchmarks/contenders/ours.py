"""One timed ``mmfish train`` and ``mmfish test``. ``epochs.py`` starts it, and reads the last line."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from mmfish import cli
from mmfish.engine.config_files import find_config

CONFIG = """
_base_ = {base!r}
custom_imports = dict(imports=["mmfish", "stopwatch"])
custom_hooks = [dict(type="Stopwatch")]
train_cfg = dict(val_interval=10**6)
"""


def main(model: str, threads: int, epochs: int, **settings: Any) -> None:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    Path("timed.py").write_text(CONFIG.format(base=str(find_config(model))))
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    always_mosaic = "--cfg-options=train_dataloader.dataset.pipeline.0.plain_epochs=0"
    train = ["train", "timed.py", "--work-dir=run", f"--epochs={epochs}", always_mosaic]
    for command in (train, ["test", "timed.py", "run/best.pth", "--split=val"]):
        if status := cli.main([*command, *flags]):
            sys.exit(status)
    print(json.dumps(sys.modules["stopwatch"].RESULT))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
