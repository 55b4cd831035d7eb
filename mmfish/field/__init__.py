"""Counting live fish and reporting dead ones, on a ``Detector``. Nothing here needs torch."""

from importlib.util import find_spec

from mmfish.errors import InputError

if not all(map(find_spec, ("trackers", "supervision", "filelock", "jinja2", "requests"))):
    raise InputError(
        "counting and patrols need a tracker: pip install 'mmfish[field]'. It needs NumPy 2, so beside a "
        "compiled mmcv install it in an environment of its own, and use an exported model."
    )
