"""``placer serve``."""

import gc
import signal
import threading
from typing import Annotated

import typer

from placer.cli import options
from placer.cli.terminal import print_message

_GC_THRESHOLD = 2_000
"""Python's default, which ``run_console`` raises for short runs."""


def run(
    db: options.Db = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port; 0 picks a free one.")
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Print the URL without opening it.")
    ] = False,
    max_upload_mb: Annotated[
        int, typer.Option(min=1, metavar="N", help="The largest upload, in megabytes.")
    ] = 4_000,
    threads: options.Threads = None,
) -> None:
    """Open a private page in your browser, to paste sequences or drop files into."""
    import webbrowser

    from placer.builder.open_database import open_reference
    from placer.web.server import LocalServer

    server = LocalServer(open_reference(db), port, max_upload_mb * 10**6, threads)
    gc.freeze()
    gc.set_threshold(_GC_THRESHOLD)
    # Closing the terminal deletes the uploads too, unless nohup ignores that signal.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: server.request_shutdown())
    print(server.url, flush=True)
    print_message("placer is running at this URL, for this computer only. Press Ctrl-C to stop it.")
    if not no_browser:
        # In a thread, since the call can block until the browser exits.
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    server.run()
