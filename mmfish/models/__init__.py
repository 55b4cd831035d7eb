"""The papers' blocks, backbone, neck, head and losses, registered under the scope ``mmfish``."""

from mmfish.compat.collate import accept_scope_in_collate
from mmfish.compat.yolov8_head import feed_image_size_to_losses
from mmfish.models import baselines
from mmfish.models.assigner import SparseTaskAlignedAssigner
from mmfish.models.backbone import P2CSPDarknet
from mmfish.models.head import P2Head
from mmfish.models.layers import BAM, HAM, LSKA, SPPF_LSKA, C2f_DCN, C2f_DySnakeConv, DySnakeConv
from mmfish.models.losses import (
    CIoULoss,
    EIoULoss,
    GIoULoss,
    InnerIoULoss,
    InnerMPDIoULoss,
    MPDIoULoss,
    SIoULoss,
)
from mmfish.models.neck import P2PAFPN

accept_scope_in_collate()
feed_image_size_to_losses()

__all__ = [
    "BAM",
    "HAM",
    "LSKA",
    "P2PAFPN",
    "SPPF_LSKA",
    "C2f_DCN",
    "C2f_DySnakeConv",
    "CIoULoss",
    "DySnakeConv",
    "EIoULoss",
    "GIoULoss",
    "InnerIoULoss",
    "InnerMPDIoULoss",
    "MPDIoULoss",
    "P2CSPDarknet",
    "P2Head",
    "SIoULoss",
    "SparseTaskAlignedAssigner",
    "baselines",
]
