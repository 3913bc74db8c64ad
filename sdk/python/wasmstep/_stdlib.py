"""Keeps the standard library importable while a step runs, when its files are gone.

It imports many of its own modules only on first use, such as `_strptime` and the codecs, so a snapshot of what was
imported at the top level is not enough.
"""

import json
import os
import sys
import zlib
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

# Tests, tools and windows, of which a step has no use.
_LEFT_OUT = {"ensurepip", "idlelib", "pydoc_data", "site-packages", "test", "tkinter", "turtledemo", "venv"}


class _Archive(Loader):
    """Finds and loads modules from compressed source in memory, which costs an execution nothing until it is read."""

    def __init__(self, root: Path) -> None:
        self._modules: dict[str, tuple[Path, bytes]] = {}
        for folder, subfolders, files in os.walk(root):
            subfolders[:] = set(subfolders) - _LEFT_OUT
            for path in (Path(folder, file) for file in files if file.endswith(".py")):
                name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
                if name not in sys.modules:
                    self._modules[name] = path, zlib.compress(path.read_bytes())

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        file, _ = self._modules[name]
        return ModuleSpec(name, self, origin=str(file), is_package=file.stem == "__init__")

    def exec_module(self, module: ModuleType) -> None:
        file, source = self._modules[module.__name__]
        module.__file__ = str(file)
        exec(compile(zlib.decompress(source), file, "exec"), module.__dict__)  # noqa: S102 - this is an importer.


def keep() -> None:
    """Call this while the step is being built, after its own imports."""
    # Parsing a date is common, and too slow if each execution has to compile this first.
    import_module("_strptime")
    sys.meta_path.append(_Archive(Path(json.__file__).parents[1]))
