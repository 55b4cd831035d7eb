"""A pretrained DINOv2 as a teacher. It describes each training image once, and takes no part in the steps."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from mmengine.config import Config
from torch import Tensor

from mmfish.datasets.loading import read_scaled
from mmfish.datasets.mosaic import Piece
from mmfish.errors import InputError
from mmfish.progress import progress

_TOKENS_ALONG = 36  # an image's long side
_CHANNELS = 96  # of the tokens' principal components
_MOST_IMAGES, _IMAGES_FOR_COMPONENTS = 2000, 64
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Any other step might move the pixels away from their tokens.
_STEPS_FOLLOWED = {"YOLOv5HSVRandomAug", "SigmoidContrast", "CannyEdges", "RandomFlip", "PackDetInputs"}


def attach(cfg: Config) -> None:
    """Write all that follows from the config's ``teacher`` into it."""
    hook = cfg.default_hooks.pop("teacher", {})
    if not (name := cfg.get("teacher")):
        return
    loader = cfg.train_dataloader
    first, *others = [step["type"].split(".")[-1] for step in loader.dataset.pipeline]
    if cfg.model.get("bbox_head", {}).get("type") != "mmfish.P2Head" or first != "MosaicAffine":
        raise InputError(f"{cfg.filename}: a teacher needs mmfish.P2Head and mmfish.MosaicAffine")
    if unknown := sorted(set(others) - _STEPS_FOLLOWED):
        raise InputError(f"{cfg.filename}: a teacher cannot follow the pipeline's step {unknown[0]}")
    cfg.teacher = str(name)
    loader.dataset.pipeline[-1].meta_keys = ("pieces", "flip_direction")
    loader.collate_fn = {"type": "mmfish.collate_with_pieces"}
    cfg.default_hooks.teacher = {"type": "mmfish.TeacherHook", **hook}


def _load(name: str) -> Any:
    try:
        from transformers import AutoConfig, Dinov2Model, logging
    except ImportError as error:
        raise InputError("a teacher needs transformers: pip install 'mmfish[teacher]'") from error
    logging.disable_progress_bar()
    try:
        if (kind := AutoConfig.from_pretrained(name, trust_remote_code=False).model_type) != "dinov2":
            raise ValueError(f"it is a {kind}")
        return Dinov2Model.from_pretrained(name, use_safetensors=True).float().eval()
    except Exception as error:  # the hub's client and safetensors raise their own
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{name}: is not a DINOv2 model that loads: {cause}") from error


def _tokens(model: Any, info: dict) -> Tensor:
    """``[channels, rows, columns]`` over the whole image."""
    patch = model.config.patch_size
    image = read_scaled(info, _TOKENS_ALONG * patch, exactly=False)
    rows, columns = (max(round(side / patch), 1) for side in image.shape[:2])
    rgb = cv2.resize(image, (columns * patch, rows * patch))[..., ::-1] / 255
    pixels = torch.from_numpy((rgb - _IMAGENET_MEAN) / _IMAGENET_STD).float().permute(2, 0, 1)
    return model(pixels[None].to(model.device)).last_hidden_state[0, 1:].T.reshape(-1, rows, columns).cpu()


@torch.no_grad()
def describe_images(name: str, dataset: Any, device: torch.device) -> dict[int, Tensor]:
    """The reduced tokens of a dataset's images by their index. Of a large set, only some have any."""
    model = _load(name).to(device)
    chosen = np.random.default_rng(0).permutation(len(dataset))[:_MOST_IMAGES].tolist()
    maps = (
        _tokens(model, dataset.get_data_info(index)) for index in progress(chosen, "teacher", unit="image")
    )
    first = [next(maps) for _ in chosen[:_IMAGES_FOR_COMPONENTS]]
    sample = torch.cat([tokens.flatten(1) for tokens in first], 1)
    mean, (variances, axes) = sample.mean(1)[:, None, None], torch.linalg.eigh(sample.cov())
    # Half whitened, so that the few strongest components do not decide alone.
    basis = (axes * variances.clamp(min=1e-4 * variances[-1]) ** -0.25)[:, -_CHANNELS:]
    reduced = (
        torch.einsum("ck,chw->khw", basis, each - mean).half() for part in (first, maps) for each in part
    )
    return dict(zip(chosen, reduced, strict=True))


def tokens_at(points: Tensor, pieces: Sequence[Piece], maps: dict[int, Tensor]) -> tuple[Tensor, Tensor]:
    """The tokens under ``points [n, 2]`` of a mosaic, and which of the points have one."""
    tokens = torch.zeros(len(points), len(next(iter(maps.values()))))
    known = torch.zeros(len(points), dtype=torch.bool)
    for piece in pieces:
        whole, shown = (torch.from_numpy(box).float().view(2, 2) for box in (piece.whole, piece.shown))
        inside = ((points >= shown[0]) & (points < shown[1])).all(1)
        known[inside] = piece.image in maps
        if piece.image in maps and inside.any():
            grid = (points[inside] - whole[0]) / (whole[1] - whole[0]) * 2 - 1
            found = F.grid_sample(
                maps[piece.image][None].float(), grid[None, None], padding_mode="border", align_corners=False
            )
            tokens[inside] = found[0, :, 0].T
    return tokens, known
