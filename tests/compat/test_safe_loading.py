import os

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer

from mmfish.compat.checkpoints import read_checkpoint
from mmfish.errors import InputError


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("zipped", [True, False])
def test_code_in_a_checkpoint_is_refused_and_not_run(zipped):
    torch.save({"state_dict": {}, "meta": MakesAFolder()}, "bad.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match=r"bad\.pth: holds the Python object \w+\.mkdir"):
        read_checkpoint("bad.pth")
    assert not os.path.exists("ran")


def test_an_mmengine_checkpoint_is_read():
    history = HistoryBuffer([1.0, 2.0], [1, 1])
    content = {
        "state_dict": {"w": torch.ones(2)},
        "lr": np.float64(0.25),
        "message_hub": {"log_scalars": {"loss": history}},
    }
    torch.save(content, "stock.pth")
    loaded = read_checkpoint("stock.pth")
    assert (loaded["state_dict"]["w"].tolist(), loaded["lr"]) == ([1, 1], 0.25)


@pytest.mark.parametrize("kept", [0, 3, 300])
def test_a_file_that_is_cut_short(kept, tmp_path):
    torch.save({"w": torch.ones(500)}, "cut.pth")
    (tmp_path / "cut.pth").write_bytes((tmp_path / "cut.pth").read_bytes()[:kept])
    with pytest.raises(InputError, match=r"cut\.pth: is not a PyTorch checkpoint, or is cut short"):
        read_checkpoint("cut.pth")
