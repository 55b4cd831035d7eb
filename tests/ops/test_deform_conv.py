import pytest
import torch
import torch.nn.functional as F
import torchvision.ops
from deform_helpers import assert_equals_torchvision, case, output_and_gradients
from helpers import needs_compiled, needs_cuda, needs_portable
from hypothesis import given
from hypothesis import strategies as st

from mmfish.compat.stack import has_compiled_mmcv
from mmfish.errors import InputError
from mmfish.ops import default_kernel, deform_conv2d

KERNELS = ["numba", "pytorch", "torchvision", pytest.param("mmcv", marks=needs_compiled)]


@pytest.mark.parametrize("kernel", KERNELS)
@given(
    seed=st.integers(0, 999),
    batch=st.integers(1, 3),
    channels=st.sampled_from([1, 5, 16, 19]),
    outputs=st.sampled_from([1, 7, 32]),
    size=st.tuples(st.integers(5, 13), st.integers(5, 13)),
    shape=st.sampled_from(
        [((3, 3), (1, 1)), ((1, 9), (0, 4)), ((9, 1), (4, 0)), ((1, 1), (0, 0)), ((3, 2), (2, 1))]
    ),
    stride=st.sampled_from([(1, 1), (2, 1), (2, 2)]),
    reach=st.sampled_from([0.5, 4.0, 30.0]),
)
def test_output_and_four_gradients_equal_torchvisions(
    kernel, seed, batch, channels, outputs, size, shape, stride, reach
):
    torch.manual_seed(seed)
    assert_equals_torchvision(
        kernel, *case(batch, channels, outputs, size, shape[0], stride, shape[1], reach=reach)
    )


@pytest.mark.parametrize("kernel", KERNELS)
def test_dilation_bias_and_no_mask(kernel):
    tensors, options = case(dilation=(2, 3), padding=(2, 3))
    del tensors["mask"]
    assert_equals_torchvision(kernel, {**tensors, "bias": torch.randn(7)}, options)


@pytest.mark.parametrize("kernel", KERNELS)
def test_groups(kernel):
    tensors, options = case(channels=6, outputs=4)
    tensors["weight"] = tensors["weight"][:, :3]
    tensors["offset"] = torch.cat([tensors["offset"], -tensors["offset"], tensors["offset"] + 1], 1)
    tensors["mask"] = tensors["mask"].repeat(1, 3, 1, 1)
    assert_equals_torchvision(kernel, tensors, options)


@needs_compiled
@pytest.mark.parametrize("kernel", ["numba", "pytorch"])
def test_equals_mmcvs_own_function(kernel):
    from mmcv.ops import modulated_deform_conv2d

    tensors, options = case(size=(13, 7), reach=6)
    theirs = output_and_gradients(
        lambda input, offset, weight, mask: modulated_deform_conv2d(input, offset, mask, weight, None, 1, 1),
        tensors,
    )
    ours = output_and_gradients(deform_conv2d, tensors, **options, kernel=kernel)
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("wild", [float("nan"), float("inf"), -float("inf"), 1e30, -3e9])
def test_a_wild_offset_samples_zero(kernel, wild):
    tensors, options = case()
    hit = torch.rand_like(tensors["offset"]) < 0.3
    ours = output_and_gradients(
        deform_conv2d,
        {**tensors, "offset": tensors["offset"].masked_fill(hit, wild)},
        **options,
        kernel=kernel,
    )
    outside = {**tensors, "offset": tensors["offset"].masked_fill(hit, 500.5)}
    theirs = output_and_gradients(torchvision.ops.deform_conv2d, outside, **options)
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize("kernel", KERNELS)
def test_zero_offsets_give_a_plain_convolution_and_still_get_a_gradient(kernel):
    tensors, options = case()
    tensors.update(offset=torch.zeros_like(tensors["offset"]), mask=torch.ones_like(tensors["mask"]))
    output, _, by_offset, *_ = output_and_gradients(deform_conv2d, tensors, **options, kernel=kernel)
    torch.testing.assert_close(
        output, F.conv2d(tensors["input"], tensors["weight"], padding=1), atol=1e-4, rtol=0
    )
    assert (by_offset[..., 2:-2, 2:-2] != 0).all()


@pytest.mark.parametrize("kernel", KERNELS)
def test_channels_last_input(kernel):
    tensors, options = case()
    tensors = {name: tensor.contiguous(memory_format=torch.channels_last) for name, tensor in tensors.items()}
    assert_equals_torchvision(kernel, tensors, options)


@pytest.mark.parametrize("kernel", KERNELS)
def test_bfloat16_keeps_positions_on_a_wide_map(kernel):
    stripes = (torch.arange(400) % 2).expand(1, 1, 3, 400).bfloat16()
    offset = torch.tensor([0, 0.25]).view(1, 2, 1, 1).expand(1, 2, 3, 400).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        output = deform_conv2d(stripes, offset, torch.ones(1, 1, 1, 1), kernel=kernel)
    assert output.dtype == torch.bfloat16
    assert output[0, 0, 1, 390:394].tolist() == [0.25, 0.75, 0.25, 0.75]


@pytest.mark.parametrize(
    ("name", "shape"),
    [("offset", (2, 18, 9, 10)), ("mask", (1, 9, 9, 11)), ("weight", (7, 4, 3, 3)), ("input", (5, 9, 11))],
)
def test_a_wrong_shape_is_refused_before_any_unchecked_loop(name, shape):
    tensors, options = case()
    with pytest.raises(ValueError, match=name):
        deform_conv2d(**{**tensors, name: torch.zeros(shape)}, **options)


def test_default_kernels(monkeypatch):
    monkeypatch.delenv("MMFISH_KERNEL", raising=False)
    assert default_kernel(torch.device("cpu")) == "numba"
    portable = "triton" if torch.cuda.is_available() else "torchvision"
    assert default_kernel(torch.device("cuda")) == ("mmcv" if has_compiled_mmcv() else portable)
    assert default_kernel(torch.device("mps")) == "pytorch"


@needs_portable
def test_mmcvs_kernel_is_refused_on_mmcv_lite():
    tensors, options = case()
    with pytest.raises(InputError, match="needs a compiled mmcv"):
        deform_conv2d(**tensors, **options, kernel="mmcv")


@needs_cuda
@pytest.mark.parametrize("kernel", [None, "torchvision", "pytorch"])
def test_cuda(kernel, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    tensors, options = case()
    assert_equals_torchvision(kernel, {name: tensor.cuda() for name, tensor in tensors.items()}, options)
