"""Serves the page and the routes on one port."""

import atexit
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.middleware import Middleware

from csm_core.bundled import DEFAULT_MODEL
from csm_core.scratch import scratch_folder
from csm_core.studio.studio import Studio
from csm_core.web import internals
from csm_core.web.address import Address
from csm_core.web.api.routes import all_routes
from csm_core.web.cached_files import CachedFiles
from csm_core.web.middleware.access import Access
from csm_core.web.middleware.gradio_route_filter import GradioRouteFilter
from csm_core.web.middleware.origins import Cors
from csm_core.web.middleware.root_path import RootPath
from csm_core.web.page import build_page
from csm_core.web.theme import STYLE, studio_theme

log = logging.getLogger(__name__)
GRADIO_CACHE = "GRADIO_TEMP_DIR"
QUEUED_EVENTS = 500  # the most events that may wait in Gradio's queue
#: An app is given as a function, so that it can be built after the private cache is set up.
#: Components record the cache's path when they are made.
Build = Callable[[], gr.Blocks]


def launch(
    build: Build,
    model: str = DEFAULT_MODEL,
    data_dir: str | Path | None = None,
    speaker_model: str | None = None,
    **address: Any,
) -> None:
    """Serve the Blocks that a function builds, with a new studio behind them, until Ctrl-C.

    The other options are the fields of `Address`.
    """
    studio = Studio.open(model, data_dir, speaker_model=speaker_model)
    serve(studio, Address(**address), build)


def serve(studio: Studio, address: Address, build: Build = build_page) -> None:
    """Serve a studio until Ctrl-C, and then close it."""
    # atexit runs handlers in reverse order, so Gradio's cleanup, registered later, still runs.
    atexit.register(_exit_at_once)
    try:
        with closing(studio), running(studio, address, build) as page:
            internals.wait_for_interrupt(page)
    except Exception:
        atexit.unregister(_exit_at_once)  # or the failure would end with the status 0
        raise


@contextmanager
def running(studio: Studio, address: Address, build: Build = build_page) -> Iterator[gr.Blocks]:
    """Serve a studio for the length of the block. The model may still be loading at its start."""
    studio.owner().open()  # This raises now if the data folder can't be used.
    if notice := studio.owner().notice():
        log.warning("%s", notice)
    with _private_gradio_cache() as cache:
        page = build()
        _start_server(page, studio, address, CachedFiles(cache))
        try:
            with studio.serving():
                yield page
        finally:
            internals.announce_stop(page)
            page.close(verbose=False)


@contextmanager
def _private_gradio_cache() -> Iterator[Path]:
    """Put Gradio's cache in a private scratch folder for the length of the block.

    The default folder is readable by every user of the machine, and stays if the server is killed.
    """
    before = os.environ.get(GRADIO_CACHE, "")
    with scratch_folder() as folder:
        os.environ[GRADIO_CACHE] = str(folder)
        try:
            yield folder
        finally:
            os.environ[GRADIO_CACHE] = before


def _start_server(page: gr.Blocks, studio: Studio, address: Address, files: CachedFiles) -> None:
    routes = all_routes()
    middleware = [
        Middleware(RootPath, prefix=address.root_path, routes=routes),
        Middleware(Access, studio=studio, address=address),
        Middleware(GradioRouteFilter, files=files),
    ]
    page.queue(api_open=False, max_size=QUEUED_EVENTS)
    try:
        page.launch(
            server_name=address.host,
            server_port=address.port,
            share=address.share,
            auth=address.login,
            auth_message="CSM Studio",
            root_path=address.root_path,
            trusted_origins=_trusted_origins(address),
            app_kwargs={"routes": routes, "middleware": middleware},
            theme=studio_theme(),
            head=STYLE,
            footer_links=[],
            ssr_mode=False,  # With it, only Gradio's own routes would reach Python.
            run_history=False,
            enable_monitoring=False,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise address.unusable() from error
    if address.local:
        # On loopback Gradio answers preflights by its own rule, before any middleware it is given.
        internals.add_outermost_middleware(page, lambda app: Cors(app, address))


def _trusted_origins(address: Address) -> list[str]:
    """List the origins of the hosts that --allow-host names, with either scheme and any port."""
    origins = []
    for host in address.allowed_hosts:
        for scheme in ("http", "https"):
            origins += [f"{scheme}://{host}", f"{scheme}://{host}:*"]
    return origins


def _exit_at_once() -> None:
    """Skip the interpreter's teardown, which aborts if another thread is still inside torch."""
    sys.stdout.flush()
    os._exit(0)
