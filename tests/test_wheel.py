import shutil
import sys

from hatchling.builders.wheel import WheelBuilder
from helpers import ROOT, finish, start


def test_the_wheel_holds_the_whole_package_and_starts_without_any_other(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    shutil.unpack_archive(wheel, site := tmp_path / "site", "zip")

    def sources(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.py")}

    configs = {"configs" / path for path in sources(ROOT / "configs")}
    assert sources(site / "mmfish") == sources(ROOT / "mmfish") | configs
    assert (site / "mmfish/weights/sd_yolov8_aquarium.pth").exists() and (
        site / "mmfish/pages/base.html"
    ).exists()
    code = f"import site, sys; site.addsitedir({str(site)!r}); print(sys.meta_path); import mmfish"
    assert "MmfishExtensionFinder" in finish(start(sys.executable, "-S", "-c", code))
