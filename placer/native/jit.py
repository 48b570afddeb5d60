"""The decorator that compiles every kernel: cached on disk, without the GIL, and logged."""

import logging
from collections.abc import Callable
from functools import cache, cached_property, update_wrapper
from typing import Any, cast

import numba
from numba.core import event
from numba.extending import overload

from placer.native.cache import (
    enable_kernel_cache,
    finish_save,
    hash_module,
    is_placer_module,
    prepare_save,
)
from placer.native.precompile import handle_cache_miss

_DEFAULT_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

kernels: list[Kernel] = []
"""The kernels of the modules that have been imported, except those that are always inlined."""


class Kernel:
    """A compiled function, which Python and other kernels can call.

    Kernels call it as a numba overload. Unlike a dispatcher, that has no wrapper for Python and is
    not compiled again for each constant argument.
    """

    def __init__(self, function: Callable[..., Any], options: Any) -> None:
        update_wrapper(self, function)
        self.py_func = function
        self._options = options
        kernels.append(self)
        hash_module(function.__module__)  # Now, before any of its constants can be reassigned.
        overload(self, jit_options=options, strict=False)(lambda *args, **kwargs: function)

    @cached_property
    def dispatcher(self) -> Any:
        """The dispatcher for calls from Python, whose compiled code is cached on disk."""
        return _create_dispatcher(self.py_func, self._options)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.dispatcher(*args, **kwargs)


def jit_kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Return a decorator like ``numba.njit(**options)``, with placer's defaults and cache."""
    options = _DEFAULT_OPTIONS | options

    def compile_function(function: F) -> F:
        if options.get("inline") == "always":  # numba inlines a dispatcher before it infers types
            return _create_dispatcher(function, options)
        return cast(F, Kernel(function, options))

    return compile_function


def _create_dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    dispatcher = numba.njit(**options)(function)
    if dispatcher is not function:  # NUMBA_DISABLE_JIT returns the function itself
        enable_kernel_cache(dispatcher)
    return dispatcher


@cache
def _log_compilation_once() -> None:
    logging.getLogger("placer").info("Compiling for this processor; this happens once.")


class _CompilationListener(event.Listener):
    """Handles the compilation of a kernel. A kernel loaded from the cache raises no such event."""

    def on_start(self, compilation: event.Event) -> None:
        if is_placer_module(compilation.data["dispatcher"].py_func.__module__):
            _log_compilation_once()
            handle_cache_miss(compilation.data["dispatcher"], compilation.data["args"])

    def on_end(self, compilation: event.Event) -> None:
        prepare_save(compilation.data["dispatcher"])


class _CompilerLockListener(event.Listener):
    """Handles the release of numba's compiler lock, which follows the saving of a kernel."""

    def on_start(self, acquisition: event.Event) -> None:
        pass

    def on_end(self, release: event.Event) -> None:
        finish_save()


event.register("numba:compile", _CompilationListener())
event.register("numba:compiler_lock", _CompilerLockListener())
