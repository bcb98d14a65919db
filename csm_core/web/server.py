"""Puts the page and the routes on one port."""

import atexit
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.middleware import Middleware

from csm_core.bundled import DEFAULT_MODEL
from csm_core.scratch import scratch_folder
from csm_core.studio.studio import Studio
from csm_core.synthesis.loader import ModelLoader
from csm_core.synthesis.model_spec import ModelSpec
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
# A function, since components note where Gradio's cache is as they are made.
Build = Callable[[], gr.Blocks]


@contextmanager
def running(studio: Studio, address: Address, build: Build = build_page) -> Iterator[gr.Blocks]:
    """Serves from the start of the block, while the model is still loading."""
    studio.owner().open()  # a data folder that can't be used is better known of now
    if notice := studio.owner().notice():
        log.warning("%s", notice)
    with _private_gradio_cache() as cache:
        page = _launch(studio, address, build(), CachedFiles(cache))
        try:
            with studio.serving():
                yield page
        finally:
            internals.announce_stop(page)  # ends the pages' streams of events
            page.close(verbose=False)


@contextmanager
def _private_gradio_cache() -> Iterator[Path]:
    """Gradio's own can be read by every user of the machine, and outlives a killed server."""
    before = os.environ.get(GRADIO_CACHE, "")
    with scratch_folder() as folder:
        os.environ[GRADIO_CACHE] = str(folder)
        try:
            yield folder
        finally:
            os.environ[GRADIO_CACHE] = before


def _launch(studio: Studio, address: Address, page: gr.Blocks, files: CachedFiles) -> gr.Blocks:
    routes = all_routes()
    middleware = [
        Middleware(RootPath, prefix=address.root_path, routes=routes),
        Middleware(Access, studio=studio, address=address),
        Middleware(GradioRouteFilter, files=files),
    ]
    try:
        page.queue(api_open=False, max_size=500).launch(
            server_name=address.host,
            server_port=address.port,
            share=address.share,
            auth=address.login,
            auth_message="CSM Studio",
            root_path=address.root_path,
            trusted_origins=[
                f"{scheme}://{name}{port}"
                for scheme, name, port in product(
                    ["http", "https"], address.allowed_hosts, ["", ":*"]
                )
            ],
            app_kwargs={"routes": routes, "middleware": middleware},
            theme=studio_theme(),
            head=STYLE,
            footer_links=[],
            ssr_mode=False,  # with it, only Gradio's own routes reach Python
            run_history=False,
            enable_monitoring=False,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise address.unusable() from error
    if address.local:  # outside Gradio's own, which comes before any middleware that it is given
        internals.add_outermost_middleware(page, lambda app: Cors(app, address))
    return page


def launch(
    build: Build, model: str = DEFAULT_MODEL, data_dir: Path | None = None, **address: Any
) -> None:
    """Serves the Blocks that a function builds, with a studio behind them, until Ctrl-C."""
    serve(Studio(ModelLoader(ModelSpec(model)), data_dir), Address(**address), build)


def serve(studio: Studio, address: Address, build: Build = build_page) -> None:
    """Until Ctrl-C."""
    atexit.register(_leave)  # before Gradio registers its own tidying, so that this comes after it
    try:
        with closing(studio), running(studio, address, build) as page:
            internals.wait_for_interrupt(page)
    except Exception:
        atexit.unregister(_leave)
        raise


def _leave() -> None:
    """Python's last step aborts if a request's or the loader's thread is still inside torch."""
    sys.stdout.flush()
    os._exit(0)
