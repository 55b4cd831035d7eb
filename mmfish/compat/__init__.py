"""Accommodation of upstream versions. Nothing here edits site-packages or replaces a compiled mmcv."""

import sys

from mmfish.compat.startup import _mmfish_ext_finder  # noqa: F401  importing it installs it


def install() -> None:
    """Prepare for OpenMMLab, without importing it."""
    # MMYOLO's and MMDetection's scripts have imported the runner before they read custom_imports.
    if "mmengine.runner" in sys.modules:
        from mmfish.compat import checkpoints

        checkpoints.mend_mmengine_loader()
