"""Fish detectors for MMDetection and MMYOLO.

Importing this package loads no torch. MMEngine finds ``type='mmfish.X'`` through ``mmfish.registry``.
"""

from mmfish import compat

__version__ = "0.1.0"

compat.install()
