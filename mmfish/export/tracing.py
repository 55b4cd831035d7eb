"""From a checkpoint's model to ONNX."""

import inspect
import io
import json
import warnings
from typing import Any

import onnx
import torch

import mmfish
from mmfish.errors import InputError
from mmfish.export.folding import folded
from mmfish.export.network import DeployedNetwork
from mmfish.inference.exported import FORMAT, METADATA_KEY
from mmfish.inference.torch_backend import TorchBackend
from mmfish.labels.fitting import Fit
from mmfish.ops.onnx_kernel import DRAFT_DOMAIN, WRITES_DEFORM_CONV

_TRACED_OPSET, _DEFORM_CONV_OPSET = 17, 19
_OUTPUTS = ["boxes", "scores", "labels"]


def _traced(network: DeployedNetwork, fit: Fit, grid_sample: bool) -> onnx.ModelProto:
    # The newer exporter needs torch 2.6 and takes ten times as long.
    older = {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    shape = (fit.height, fit.width) if fit.fixed else (96, 160)
    axes = {name: {0: "detections"} for name in _OUTPUTS}
    file: Any = io.BytesIO()
    previous = WRITES_DEFORM_CONV.set(not grid_sample)
    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of what a trace cannot follow, which the check would show
            torch.onnx.export(
                network.eval(),
                (torch.zeros(1, *shape, 3, dtype=torch.uint8), torch.tensor([0.5])),
                file,
                input_names=["image", "score_thr"],
                output_names=_OUTPUTS,
                dynamic_axes=axes if fit.fixed else {"image": {1: "height", 2: "width"}, **axes},
                opset_version=_TRACED_OPSET,
                **older,  # type: ignore[arg-type]
            )
    finally:
        WRITES_DEFORM_CONV.reset(previous)
    return onnx.load_from_string(file.getvalue())


def _with_standard_domain(model: onnx.ModelProto) -> onnx.ModelProto:
    if all(node.domain != DRAFT_DOMAIN for node in model.graph.node):
        return model
    model = onnx.version_converter.convert_version(model, _DEFORM_CONV_OPSET)
    for node in model.graph.node:
        node.domain = "" if node.domain == DRAFT_DOMAIN else node.domain
    model.opset_import.remove(next(entry for entry in model.opset_import if entry.domain == DRAFT_DOMAIN))
    model.ir_version = onnx.helper.find_min_ir_version_for(model.opset_import)
    del model.graph.value_info[:]
    return model


def with_record(model: onnx.ModelProto, record: dict[str, Any]) -> bytes:
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(record, ensure_ascii=False)})
    return model.SerializeToString()


def to_onnx(backend: TorchBackend, fit: Fit, grid_sample: bool) -> bytes:
    source = backend.checkpoint.source
    network = DeployedNetwork(folded(backend.model), source)
    try:
        graph = _with_standard_domain(_traced(network, fit, grid_sample))
        onnx.checker.check_model(graph)
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise InputError(f"{source}: cannot be exported: {str(error).strip().splitlines()[0]}") from error
    if foreign := next((node for node in graph.graph.node if node.domain), None):
        raise InputError(f"{source}: cannot be exported: {foreign.op_type} is not a standard ONNX operator")
    record = {
        "format": FORMAT,
        "version": mmfish.__version__,
        "classes": backend.classes,
        "distractors": backend.distractors,
        "threshold": backend.threshold,
        "input": fit._asdict(),
        "precision": "float32",
        "grid_sample": any(node.op_type == "GridSample" for node in graph.graph.node),
    }
    return with_record(graph, record)
