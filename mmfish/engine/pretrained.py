"""ImageNet backbones: ``init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet50.tv_in1k')``."""

from typing import Any

from mmengine.runner import CheckpointLoader
from torch import Tensor

from mmfish.errors import InputError

_SCHEME = "hf://"


@CheckpointLoader.register_scheme(_SCHEME, force=True)
def _load_from_hub(filename: str, map_location: Any = None) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    try:
        return load_file(hf_hub_download(filename.removeprefix(_SCHEME), "model.safetensors"))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise InputError(
            f"{filename}: cannot be fetched from Hugging Face: {str(error).strip().splitlines()[0]} "
            "To train without these weights, pass --cfg-options pretrained=False."
        ) from error


def backbone_weights(model_cfg: dict) -> str | None:
    init_cfg = (model_cfg.get("backbone") or {}).get("init_cfg")
    return init_cfg.get("checkpoint") if isinstance(init_cfg, dict) else None


def start_from_scratch(model_cfg: dict) -> None:
    if backbone_weights(model_cfg):
        backbone = model_cfg["backbone"]
        backbone["init_cfg"] = None
        thawed = {"frozen_stages": -1, "norm_eval": False}
        backbone.update({name: value for name, value in thawed.items() if name in backbone})
