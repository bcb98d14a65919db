"""The page's scripts and styles. Gradio serves them, so they load in any Blocks app."""

import json
from pathlib import Path
from urllib.parse import quote

import gradio as gr

from csm_core.web.internals import FILE_ROUTE, ROOT_IN_BROWSER

FOLDER = Path(__file__).parent.resolve()
ASSETS = frozenset(path for suffix in ("js", "css") for path in FOLDER.rglob(f"*.{suffix}"))
gr.set_static_paths([*ASSETS])


def imported(module: str) -> str:
    """JavaScript for the promise of a module, which is named from this folder.

    It is kept, since each `import` gives way to other events, and an event's inputs would age.
    After a failure it is asked for by another address, since browsers remember the failure.
    """
    path = quote((FOLDER / module).as_posix(), safe="/:")
    return f"""((known) => known.module ??=
        import(`${{{ROOT_IN_BROWSER}}}{FILE_ROUTE}{path}${{known.query}}`).catch((error) => {{
            Object.assign(known, {{ module: null, query: `?again=${{Date.now()}}` }});
            throw error;
        }})
    )((globalThis.csmModules ??= {{}})[{module!r}] ??= {{ query: "" }})"""


def calling(module: str, function: str, *first: object) -> str:
    """For an event's `js`: a module's function, which gets these arguments before the inputs."""
    given = f"...{json.dumps(first)}, ...inputs"
    return f"async (...inputs) => (await {imported(module)}).{function}({given})"
