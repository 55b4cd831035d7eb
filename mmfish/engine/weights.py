"""Putting a checkpoint's weights into a model: all of them, or what carries over from a related model."""

import re
from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from mmfish.engine.checkpoints import Checkpoint
from mmfish.errors import InputError
from mmfish.labels.types import fold

# These lists start at the finest level, so a P2 level shifts them. The top-down path starts at the coarsest.
_BY_LEVEL = re.compile(r"\b(downsample_layers|bottom_up_layers|cls_preds|reg_preds)\.(\d+)")
_LEAST_SHARE = 0.2  # a backbone alone is more
_CLASS_OUTPUT = re.compile(r"cls_preds\.\d+\.2\.")


def _another_model(source: str, reason: str) -> InputError:
    return InputError(f"{source}: is a checkpoint of another model than the config's: {reason}")


def load_exactly(model: nn.Module, weights: Mapping[str, Tensor], source: str) -> None:
    state = model.state_dict()
    for name in sorted(state.keys() | weights.keys()):
        if name not in weights:
            raise _another_model(source, f"it lacks {name}")
        if name not in state:
            raise _another_model(source, f"the model has no {name}")
        if weights[name].shape != state[name].shape:
            raise _another_model(
                source, f"{name} is {list(weights[name].shape)}, not {list(state[name].shape)}"
            )
    model.load_state_dict(weights)


def _levels(names: Mapping[str, Tensor]) -> int:
    return len({match[2] for name in names if (match := _BY_LEVEL.search(name)) and match[1] == "reg_preds"})


def _layer(name: str) -> str:
    """A convolution and its norm load together or not at all."""
    return re.sub(r"(\.conv|\.bn)?\.\w+$", "", name)


def transfer(model: nn.Module, checkpoint: Checkpoint, classes: Sequence[str]) -> float:
    """Load every layer that fits, of this model or of one with other blocks or levels, such as YOLOv8n.

    Returns:
        The share of the model's parameters that was loaded.
    """
    state, weights = model.state_dict(), checkpoint.weights
    shift = _levels(state) - _levels(weights)
    old_labels = {fold(name): label for label, name in enumerate(checkpoint.classes)}
    moved = {}
    for old_name, tensor in weights.items():
        name = _BY_LEVEL.sub(lambda match: f"{match[1]}.{int(match[2]) + shift}", old_name)
        if name not in state:
            name = name.replace(".conv2.", ".conv2.plain.")  # a bottleneck that has gained snakes
        if name not in state:
            continue
        if name.startswith("backbone.") and tensor.shape != state[name].shape:
            raise _another_model(
                checkpoint.source, f"{name} is {list(tensor.shape)}, not {list(state[name].shape)}"
            )
        offsets = name.removesuffix("weight") + "conv_offset.weight"
        if offsets in state and offsets not in weights:
            tensor = 2 * tensor  # a DCN's mask starts at 0.5
        elif offsets in weights and offsets not in state:
            tensor = tensor / 2
        if (
            _CLASS_OUTPUT.search(name)
            and len(old_labels) == len(tensor)
            and tensor.shape[1:] == state[name].shape[1:]
        ):
            rows, tensor = tensor, state[name].clone()
            for label, class_name in enumerate(map(fold, classes)):
                if class_name in old_labels:
                    tensor[label] = rows[old_labels[class_name]]
        moved[name] = tensor

    misfits = {_layer(name) for name, tensor in moved.items() if tensor.shape != state[name].shape}
    moved = {name: tensor for name, tensor in moved.items() if _layer(name) not in misfits}
    sizes = {name: parameter.numel() for name, parameter in model.named_parameters()}
    share = sum(sizes.get(name, 0) for name in moved) / sum(sizes.values())
    if share < _LEAST_SHARE:
        raise _another_model(checkpoint.source, f"only {share:.0%} of the parameters are in it")
    model.load_state_dict({**state, **moved})
    return share
