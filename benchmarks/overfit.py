"""Whether each baseline can learn a few generated images by heart. A low AP points to a fault.

python benchmarks/overfit.py [CONFIG ...] [--epochs N] [--device D] [--cfg-options ...]
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from mmfish import cli
from mmfish.engine.config_files import find_config, shipped_names
from mmfish.labels.ponds import generate_ponds

CONFIG = """
_base_ = {base!r}
_base_.train_dataloader.dataset.pipeline[0].update(max_zoom=0, max_shift=0, plain_epochs=10**6)
del _base_.train_dataloader.dataset.pipeline[1:-1]
_base_.val_dataloader.dataset.split = "train"
if _base_.optim_wrapper.nominal_batch_size:
    _base_.optim_wrapper.nominal_batch_size = {images}
train_cfg = dict(val_interval=10**6)
default_hooks = dict(checkpoint=dict(interval=10**6), param_scheduler=dict(min_warmup_iters=20))
"""
IMAGES, SIDE = 4, 128


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "configs", nargs="*", default=[name for name in shipped_names() if "baselines/" in name]
    )
    parser.add_argument("--epochs", default="200")
    args, flags = parser.parse_known_args()
    flags += [f"--epochs={args.epochs}", f"--img-size={SIDE}", f"--batch-size={IMAGES}"]
    status = 0
    with tempfile.TemporaryDirectory() as scratch:
        data = generate_ponds(Path(scratch, "ponds"), train=IMAGES, val=1, size=(SIDE, SIDE))
        config, run = Path(scratch, "by_heart.py"), Path(scratch, "run")
        for name in args.configs:
            config.write_text(CONFIG.format(base=str(find_config(name).resolve()), images=IMAGES))
            start = time.perf_counter()
            with redirect_stdout(sys.stderr):
                failed = cli.main(["train", str(config), f"--data={data}", f"--work-dir={run}", *flags])
            if not failed:
                scores = json.loads((run / "metrics.json").read_bytes())
                line = "mAP50 {mAP50:.3f}  mAP50-95 {mAP50_95:.3f}".format(**scores)
                print(f"{name:24} {line}  {time.perf_counter() - start:.0f} s", flush=True)
            status |= failed
            shutil.rmtree(run, ignore_errors=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
