"""Labelled images: reading, checking and generating them. Nothing here needs torch."""

from mmfish.labels.folder import read_labels
from mmfish.labels.types import Box, LabelledImage, LabelledSet, Problem, Role

__all__ = ["Box", "LabelledImage", "LabelledSet", "Problem", "Role", "read_labels"]
