"""With this folder on PYTHONPATH, a process and its children import Skiff from $BENCH_AGAINST.

Putting that build itself on PYTHONPATH is not enough: an editable install's import hook wins.
"""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder


class OtherBuildFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] != "skiff":
            return None
        folder = os.environ["BENCH_AGAINST"]
        if spec := PathFinder.find_spec(name, path or [folder]):
            return spec
        # Returning None would let the next finder supply the installed build's module.
        raise ModuleNotFoundError(f"the build in {folder} has no module {name}", name=name)


sys.meta_path.insert(0, OtherBuildFinder())
