"""The command line: one module per command, each importing the library only when it runs."""

import gc
import os
import signal
import sys
import threading


def main(arguments: list[str] | None = None) -> None:
    """Run a command; exit 1 for unusable data and 2 for a usage error."""
    from placer.cli.commands import run_command
    from placer.system import IS_WINDOWS, expand_wildcards

    if arguments is None:
        arguments = expand_wildcards(sys.argv[1:]) if IS_WINDOWS else sys.argv[1:]
    run_command(arguments)


def run_console() -> None:
    """Run the ``placer`` program. Ctrl-C cleans up and exits with 130; a second one kills it."""
    from placer.native.precompile import interrupted

    def handle_interrupt(*_: object) -> None:
        interrupted.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        sys.unraisablehook = resend_interrupt
        raise KeyboardInterrupt

    def resend_interrupt(unraisable: sys.UnraisableHookArgs) -> None:
        """Raise KeyboardInterrupt again if a finalizer or a C callback could not propagate it."""
        if unraisable.exc_type is KeyboardInterrupt:
            signal.signal(signal.SIGINT, handle_interrupt)
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, handle_interrupt)
    # Matrix products here are small, and OpenBLAS's idle threads busy-wait after numpy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(1_000_000)  # A short run then never scans the objects of numba's start-up.
    try:
        main()
    finally:
        if signal.getsignal(signal.SIGINT) is handle_interrupt:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        gc.freeze()
        if interrupted.is_set():  # Compiled code or an import may have raised another exception.
            sys.exit(130)
