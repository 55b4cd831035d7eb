"""Fish detectors for MMDetection and MMYOLO.

Importing this package loads no torch. MMEngine finds ``type='mmfish.X'`` through ``mmfish.registry``.
"""

from typing import Any

from mmfish import compat

__version__ = "0.1.0"

compat.install()


def __getattr__(name: str) -> Any:
    if name not in ("Detector", "Detections"):
        raise AttributeError(f"module 'mmfish' has no attribute '{name}'")
    from mmfish.inference import detector

    return getattr(detector, name)
