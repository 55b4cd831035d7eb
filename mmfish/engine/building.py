"""Building a model, with a mistake in its config as one message."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.registry import MODELS
from torch import nn

from mmfish.errors import InputError


@contextmanager
def config_mistakes(source: str | None) -> Iterator[None]:
    """Registries raise these for an unknown type, an unknown argument or a bad value."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        cause = str(error.args[0] if error.args else error).split(" Please check")[0]
        raise InputError(f"{source or 'the config'}: the model cannot be built: {cause}") from error


def build_model(model_cfg: dict, scope: str, source: str) -> nn.Module:
    with config_mistakes(source):
        return MODELS.build({"_scope_": scope, **model_cfg})
