from mmfish.models.losses.modules import (
    BoxLoss,
    CIoULoss,
    EIoULoss,
    GIoULoss,
    InnerIoULoss,
    InnerMPDIoULoss,
    MPDIoULoss,
    SIoULoss,
)

__all__ = [
    "BoxLoss",
    "CIoULoss",
    "EIoULoss",
    "GIoULoss",
    "InnerIoULoss",
    "InnerMPDIoULoss",
    "MPDIoULoss",
    "SIoULoss",
]
