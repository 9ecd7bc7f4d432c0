"""Python runs this at start-up in the children of `tilewright run`, which puts it on their path."""

import importlib.machinery
import importlib.util
import os
import sys

_here = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != _here]

# The one that this file hides still has to run.
if (_hidden := importlib.machinery.PathFinder.find_spec("sitecustomize")) and _hidden.loader:
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))

# A child may be another Python, which lacks the package.
if importlib.util.find_spec("tilewright"):
    importlib.import_module("tilewright.compat").install()
    importlib.import_module("tilewright.check_watch").resume()
