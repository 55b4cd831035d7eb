"""The same as ``mmfish train``."""

import sys

from mmfish.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
