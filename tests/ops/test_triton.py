"""On a GPU if there is one, and else in Triton's interpreter."""

import pytest
import torch
import torchvision.ops
from deform_helpers import assert_equals_torchvision, case, output_and_gradients
from helpers import python

from mmfish.ops import deform_conv2d

pytest.importorskip("triton", "3.3")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def _without_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def moved(tensors, dtype=torch.float32):
    return {name: tensor.to(DEVICE, dtype) for name, tensor in tensors.items()}


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"batch": 3, "size": (13, 15), "kernel": (1, 3), "padding": (0, 1), "reach": 30.0},
        {"batch": 1, "channels": 35, "outputs": 130, "size": (5, 7), "kernel": (3, 1), "padding": (1, 0)},
        {"kernel": (3, 2), "stride": (2, 1), "padding": (2, 1), "dilation": (2, 3)},
    ],
)
def test_output_and_four_gradients_equal_torchvisions(shape):
    tensors, options = case(**shape)
    assert_equals_torchvision("triton", moved(tensors), options)


def test_a_bias_and_no_mask():
    tensors, options = case(batch=1, size=(5, 6))
    del tensors["mask"]
    assert_equals_torchvision("triton", moved({**tensors, "bias": torch.randn(7)}), options)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(dtype):
    tensors, options = case(batch=1, reach=1.0)
    tensors = moved(tensors, dtype)
    ours = output_and_gradients(deform_conv2d, tensors, **options, kernel="triton")
    exact = {name: tensor.cpu().double() for name, tensor in tensors.items()}
    theirs = output_and_gradients(torchvision.ops.deform_conv2d, exact, **options)
    for mine, reference in zip(ours, theirs, strict=True):
        assert mine.dtype == dtype
        assert (mine.cpu() - reference).abs().max() < 3 * torch.finfo(dtype).eps * reference.abs().max()


def test_wild_offsets_sample_zero():
    tensors, options = case(batch=1)
    hit = torch.rand_like(tensors["offset"]) < 0.3
    wild = torch.tensor([float("nan"), float("inf"), -float("inf"), 1e30, -3e9])[torch.randint(5, hit.shape)]
    ours = output_and_gradients(
        deform_conv2d,
        moved({**tensors, "offset": wild.where(hit, tensors["offset"])}),
        **options,
        kernel="triton",
    )
    outside = {**tensors, "offset": tensors["offset"].masked_fill(hit, 500.5)}
    theirs = output_and_gradients(torchvision.ops.deform_conv2d, outside, **options)
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=2e-4, check_device=False)


COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from mmfish.ops.gpu import deform_programs as programs
sizes = dict(C=32, O=32, TAPS=9, PIXELS=64, CHANNELS=32, OUTPUTS=32, PRECISION='tf32', STEPS=8)
for program in (programs.forward, programs.sample_gradients, programs.weight_gradient):
    kinds = dict.fromkeys(('image', 'output', 'grad_output'), '*bf16') | dict.fromkeys(sizes, 'constexpr')
    kinds |= dict.fromkeys(('count', 'height', 'width', 'out_h', 'out_w'), 'i32') | {'window': ('i32',) * 7}
    signature = {name: kinds.get(name, '*fp32') for name in program.arg_names}
    source = triton.compiler.ASTSource(program, signature, {k: v for k, v in sizes.items() if k in signature})
    print('mma' in triton.compile(source, GPUTarget('cuda', 80, 32)).asm['ptx'])
"""


@pytest.mark.skipif(torch.version.cuda is None, reason="needs Triton's CUDA assembler")
def test_the_programs_compile_to_tensor_core_code(tmp_path):
    """The interpreter accepts Python that the compiler does not."""
    assert python("-c", COMPILE, TRITON_INTERPRET=0, TRITON_CACHE_DIR=tmp_path).split()[-3:] == ["True"] * 3
