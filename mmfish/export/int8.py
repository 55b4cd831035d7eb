"""Quantising the plain convolutions with NNCF. Sampling positions, attention and decoding stay in float."""

import logging
import re
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib.util import find_spec
from io import StringIO

import numpy as np
import onnx

from mmfish.errors import InputError
from mmfish.export.tracing import with_record
from mmfish.inference.exported import ExportedBackend, feed
from mmfish.inference.runtimes import refuse_telemetry

_DELICATE = ("/stem/", "conv_offset", "snake_", "spatial", "channel_conv", "lska", "/attn")
# Not the arithmetic on shapes, or that of attention.
_PLAIN_JOINT = re.compile(r"^/(backbone|neck)/.*(Concat(_\d+)?|Resize|MaxPool|blocks\.\d+/Add)$")


def require_nncf() -> None:
    if not find_spec("nncf"):
        raise InputError("INT8 needs NNCF: pip install 'mmfish[int8]'")


def _with_unsigned_activations(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same numbers, shifted by 128. OpenVINO 2026.5 rounds signed ones to integers at a concatenation."""
    names = {node.input[2] for node in model.graph.node if node.op_type == "QuantizeLinear"}
    for tensor in model.graph.initializer:
        if tensor.name in names and tensor.data_type == onnx.TensorProto.INT8:
            shifted = (onnx.numpy_helper.to_array(tensor).astype(int) + 128).astype(np.uint8)
            tensor.CopyFrom(onnx.numpy_helper.from_array(shifted, tensor.name))
    del model.graph.value_info[:]
    return model


def quantised(model: bytes, exported: ExportedBackend, padded_images: Sequence[np.ndarray]) -> bytes:
    refuse_telemetry()
    import nncf

    nncf.set_log_level(logging.ERROR)
    graph = onnx.load_from_string(model)

    def is_quantised(node: onnx.NodeProto) -> bool:
        if any(part in node.name for part in _DELICATE):
            return False
        return node.op_type == "Conv" or _PLAIN_JOINT.search(node.name) is not None

    in_float = [node.name for node in graph.graph.node if not is_quantised(node)]
    with redirect_stdout(StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        graph = nncf.quantize(
            graph,
            nncf.Dataset(padded_images, lambda image: feed(image, exported.threshold)),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(padded_images),
            ignored_scope=nncf.IgnoredScope(names=in_float, validate=False),
        )
    return with_record(_with_unsigned_activations(graph), {**exported.record, "precision": "int8"})
