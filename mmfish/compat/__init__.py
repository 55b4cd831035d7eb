"""Accommodation of upstream versions. Nothing here edits site-packages or replaces a compiled mmcv."""

import sys

from mmfish.compat import stack


def install() -> None:
    """Prepare for OpenMMLab, without importing it."""
    stack.serve_missing_mmcv_ops()
    # MMYOLO's and MMDetection's scripts have imported the runner before they read custom_imports.
    if "mmengine.runner" in sys.modules:
        from mmfish.compat import checkpoints

        checkpoints.mend_mmengine_loader()
