"""`python -m wick` is the `wick` command."""

import importlib.util
import runpy
import sys

if importlib.util.find_spec("_wick_launcher"):
    runpy.run_module("_wick_launcher", run_name="__main__")
sys.exit("error: in a checkout, the command is ./bazelw run //tools:wick")
