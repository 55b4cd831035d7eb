from mmfish.models.layers.bam import BAM
from mmfish.models.layers.dcn import C2f_DCN, ModulatedDeformConv
from mmfish.models.layers.ham import HAM
from mmfish.models.layers.lska import LSKA, SPPF_LSKA
from mmfish.models.layers.snake import C2f_DySnakeConv, DySnakeConv, SnakeConv

__all__ = [
    "BAM",
    "HAM",
    "LSKA",
    "SPPF_LSKA",
    "C2f_DCN",
    "C2f_DySnakeConv",
    "DySnakeConv",
    "ModulatedDeformConv",
    "SnakeConv",
]
