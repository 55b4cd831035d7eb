"""Name the stack, the device and the kernel in use, and the cure for a broken set-up."""

import argparse
import json

EXAMPLE = "mmfish doctor --device cpu"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="the device to check (default: a GPU if there is one)")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from mmfish.engine.diagnosis import diagnose

    facts, faults = diagnose(args.device)
    if args.json:
        print(json.dumps({**facts, "problems": [fault._asdict() for fault in faults]}))
    else:
        print("\n".join(f"{name:12} {value}" for name, value in facts.items()))
        for fault in faults:
            print(f"\nProblem: {fault.problem}\nCure:    {fault.cure}")
        if not faults:
            print("\nReady to train: NMS and the deformable convolution ran on this device.")
    return 1 if faults else 0
