"""`python -m labgraph.theano script.py`: run a Theano program on labgraph."""

from __future__ import annotations

import argparse
import os
import runpy
import sys

from labgraph.theano import install


def main() -> None:
    """Run a script or a module as `python` would, with `import theano` giving labgraph."""
    parser = argparse.ArgumentParser(
        "python -m labgraph.theano", description="Run a Theano program on labgraph."
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    parser.add_argument("program", nargs=argparse.PARSER, help="a script, followed by its own arguments")
    options = parser.parse_args()
    sys.argv = options.program
    install()
    if options.is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    elif os.path.exists(sys.argv[0]):
        # Python put the working folder first for `-m`, where a script expects its own.
        sys.path[: 0 if sys.flags.safe_path else 1] = [os.path.dirname(os.path.realpath(sys.argv[0]))]
        runpy.run_path(sys.argv[0], run_name="__main__")
    else:
        parser.error(f"there is no file {sys.argv[0]!r}")


if __name__ == "__main__":
    main()
