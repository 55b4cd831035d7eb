"""Check, split, convert and enhance labelled folders, and take stills from videos."""

import argparse

from mmfish.cli import data_check, data_frames, data_rewrite

EXAMPLE = "mmfish data check my_fish --out checked"
_ACTIONS = {
    "check": (data_check.__doc__, data_check.add_arguments, data_check.run),
    "split": (data_rewrite.split.__doc__, data_rewrite.add_split_arguments, data_rewrite.split),
    "convert": (data_rewrite.convert.__doc__, data_rewrite.add_convert_arguments, data_rewrite.convert),
    "enhance": (data_rewrite.enhance.__doc__, data_rewrite.add_enhance_arguments, data_rewrite.enhance),
    "frames": (data_frames.__doc__, data_frames.add_arguments, data_frames.run),
}
_EXAMPLES = {
    "check": "my_fish --out checked",
    "split": "my_fish --out my_fish_split",
    "convert": "my_fish --to yolo --out my_fish_yolo",
    "enhance": "my_fish --out my_fish_enhanced",
    "frames": "tank.mp4 --out stills",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    for name, (summary, add, action) in _ACTIONS.items():
        action_parser = actions.add_parser(
            name, help=summary, description=summary, epilog=f"example: mmfish data {name} {_EXAMPLES[name]}"
        )
        add(action_parser)
        action_parser.set_defaults(action=action)


def run(args: argparse.Namespace) -> int | None:
    return args.action(args)
