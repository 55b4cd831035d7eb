import torch
import torch.nn.functional as F
import torchvision.ops

from mmfish.ops import deform_conv2d


def case(
    batch=2, channels=5, outputs=7, size=(9, 11), kernel=(3, 3), stride=1, padding=1, dilation=1, reach=3.0
):
    weight = torch.randn(outputs, channels, *kernel) / channels**0.5
    image = torch.randn(batch, channels, *size)
    out_size = F.conv2d(image, weight, None, stride, padding, dilation).shape[2:]
    taps = kernel[0] * kernel[1]
    # Never near a whole pixel, where the offset gradient jumps.
    offset = (reach * torch.randn(batch, 2 * taps, *out_size)).floor()
    offset += torch.empty_like(offset).uniform_(0.05, 0.95)
    tensors = {"input": image, "offset": offset, "weight": weight, "mask": torch.rand(batch, taps, *out_size)}
    return tensors, {"stride": stride, "padding": padding, "dilation": dilation}


def output_and_gradients(convolve, tensors, **options):
    leaves = {name: tensor.clone().requires_grad_() for name, tensor in tensors.items()}
    output = convolve(**leaves, **options)
    slope = torch.linspace(-3, 5, output.numel()).sin().view(output.shape).to(output)
    return [output, *torch.autograd.grad(output, list(leaves.values()), slope)]


def assert_equals_torchvision(kernel, tensors, options):
    ours = output_and_gradients(deform_conv2d, tensors, **options, kernel=kernel)
    doubles = {name: tensor.cpu().double() for name, tensor in tensors.items()}
    theirs = output_and_gradients(torchvision.ops.deform_conv2d, doubles, **options)
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=2e-4, check_dtype=False, check_device=False)
