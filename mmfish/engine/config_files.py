"""Finding and reading configs."""

from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmfish.errors import InputError

if TYPE_CHECKING:
    from mmengine.config import Config, ConfigDict

_PACKAGE = Path(__file__).parents[1]
# A wheel has the configs inside the package, and a checkout has them beside it.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def shipped_names() -> list[str]:
    names = (path.relative_to(SHIPPED).with_suffix("").as_posix() for path in SHIPPED.rglob("*.py"))
    return sorted(name for name in names if not name.startswith("_"))


def find_config(name: str) -> Path:
    """A path, or the name of a shipped config."""
    if (path := Path(name).expanduser()).is_file():
        return path
    shipped = name.replace("\\", "/").lower().removeprefix("configs/").removesuffix(".py")
    if shipped not in shipped_names():
        raise InputError(
            f"{name}: no such config file. The shipped configs are: {', '.join(shipped_names())}"
        )
    return SHIPPED / f"{shipped}.py"


def load_config(name: str, options: dict[str, Any] | None = None) -> "Config":
    from mmengine.config import Config

    path = find_config(name)
    try:
        cfg = Config.fromfile(str(path))
    except Exception as error:  # a config is a program, and can raise anything
        raise InputError(f"{path}: cannot be read as a config: {type(error).__name__}: {error}") from error
    if "model" not in cfg:
        raise InputError(f"{path}: defines no model")
    try:
        cfg.merge_from_dict(options or {})
    except (KeyError, TypeError) as error:
        raise InputError(f"--cfg-options do not fit {path}: {error}") from error
    return cfg


def stock_model(name: str) -> "ConfigDict":
    """The model of a config such as ``mmyolo::yolov5/...``. ``_base_`` would inherit its COCO recipe too."""
    from mmengine.config import Config

    package, path = name.split("::")
    model = Config.fromfile(str(files(package) / ".mim" / "configs" / path)).model
    model["_scope_"] = package
    return model


def is_mmfish_recipe(cfg: "Config") -> bool:
    return cfg.get("runner_type") == "mmfish.FishRunner"
