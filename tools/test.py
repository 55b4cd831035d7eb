"""The same as ``mmfish test``."""

import sys

from mmfish.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
