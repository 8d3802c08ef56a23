"""Makes a job's modules travel by value to a shared cluster, whose workers do not have them.

Registering them with cloudpickle is not enough. Dask tries plain pickle first, both to send a graph and to name its
tasks, and plain pickle records only a function's name: the workers could not import it, and two jobs with different
code under one name would share results. So Dask's calls of `pickle.dumps`, and nobody else's, are redirected.
"""

from __future__ import annotations

import copy
import functools
import os
import pickle
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

IMPORT_MACHINERY = ("__builtins__", "__loader__", "__path__", "__spec__")


class JobModules:
    def __init__(self, root: str) -> None:
        self.root = os.path.join(os.path.realpath(root), "")
        self.names: frozenset[str] = frozenset()
        self.seen: set[str] = set()
        self.count = 0
        self.cloudpickle: Any = None

    def owns(self, module: object) -> bool:
        # Not getattr, which makes lazy modules load.
        attributes = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
        paths = [attributes["__file__"]] if attributes.get("__file__") else list(attributes.get("__path__") or ())
        return bool(paths) and all(
            os.path.isabs(path) and os.path.realpath(path).startswith(self.root) for path in paths
        )

    def register_new(self) -> None:
        if len(sys.modules) == self.count:
            return
        if not self.cloudpickle:
            self.extend_cloudpickle()
        modules = sys.modules.copy()
        for name in modules.keys() - self.seen - {"__main__", "__mp_main__"}:
            if self.owns(modules[name]) and modules[name].__name__ == name:
                self.cloudpickle.register_pickle_by_value(modules[name])
                self.names |= {name}
        self.seen, self.count = set(modules), len(modules)

    def extend_cloudpickle(self) -> None:
        """It recurses for ever on modules that import each other, and sends cached functions by name.

        The scheduler pickles each task again with a stock cloudpickle, so both arrive as something plainer.
        """
        cloudpickle = __import__("cloudpickle")
        table = cloudpickle.CloudPickler.dispatch_table
        reduce_other_module = table[ModuleType]

        def reduce_module(module: ModuleType) -> Any:
            if module.__name__ not in self.names:
                return reduce_other_module(module)
            state = {name: value for name, value in vars(module).items() if name not in IMPORT_MACHINERY}
            return SimpleNamespace, (), state

        def reduce_cached(function: Any) -> Any:
            return (copy.copy, (function.__wrapped__,)) if function.__module__ in self.names else function.__reduce__()

        table[type(functools.cache(len))] = reduce_cached
        table[ModuleType] = reduce_module
        self.cloudpickle = cloudpickle

    def named_in(self, pickled: bytes) -> bool:
        # From protocol 4, a module's name follows its length in one byte.
        return any(bytes([len(name) % 256]) + name in pickled for name in map(str.encode, self.names))


class OldDaskWatcher:
    """Dask of early 2024 names a class by its repr. This finds no module: it only waits for Dask's import."""

    done = False

    def find_spec(self, *_: object) -> None:
        base = sys.modules.get("dask.base")
        if base and not self.done and "get_scheduler" in vars(base):
            self.done = True
            if "identity" in vars(base) and base.normalize_token.dispatch(type) is base.identity:
                base.normalize_token.register(type, base.normalize_function)


def install(root: str) -> None:
    modules, plain = JobModules(root), pickle.dumps

    def dumps(obj: Any, protocol: int | None = None, **options: Any) -> bytes:
        if sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] not in ("dask", "dask_expr", "distributed"):
            return plain(obj, protocol, **options)
        modules.register_new()
        buffers: list[pickle.PickleBuffer] = []
        callback = options.get("buffer_callback")
        collect = buffers.append if callback else None
        result = plain(obj, protocol, buffer_callback=collect)
        if modules.named_in(result):
            buffers.clear()
            result = modules.cloudpickle.dumps(obj, protocol, buffer_callback=collect)
        if callback:
            for buffer in buffers:
                callback(buffer)
        return result

    dumps.__module__, dumps.__qualname__ = "pickle", "dumps"
    pickle.dumps = dumps
    sys.meta_path.insert(0, OldDaskWatcher())
