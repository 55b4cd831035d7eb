"""One deformable convolution, for DCN and snake alike."""

from mmfish.ops.deform_conv import KERNELS, default_kernel, deform_conv2d

__all__ = ["KERNELS", "default_kernel", "deform_conv2d"]
