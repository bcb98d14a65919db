"""The page's scripts and styles. Gradio serves them, so they load in any Blocks app."""

import json
from pathlib import Path
from urllib.parse import quote

import gradio as gr

from csm_core.web.internals import FILE_ROUTE, ROOT_IN_BROWSER

FOLDER = Path(__file__).parent.resolve()
ASSETS = frozenset([*FOLDER.rglob("*.js"), *FOLDER.rglob("*.css")])
RETRY_MILLISECONDS = 1000

gr.set_static_paths(list(ASSETS))


def js_import(module: str) -> str:
    """Write a JavaScript expression that imports a module, given its path within this folder.

    Its value is a promise, which is cached: each new `import` lets other events run, after which
    an event's inputs would be out of date. A browser caches a failed import, so a retry adds a
    query to the URL.
    """
    path = quote((FOLDER / module).as_posix(), safe="/:")
    return f"""(() => {{
        globalThis.csmModules ??= {{}};
        const entry = (csmModules[{module!r}] ??= {{ query: "" }});
        const address = {ROOT_IN_BROWSER} + "{FILE_ROUTE}{path}" + entry.query;
        entry.promise ??= import(address).catch((error) => {{
            entry.promise = null;
            entry.query = "?again=" + Date.now();
            throw error;
        }});
        return entry.promise;
    }})()"""


def js_call(module: str, function: str, *arguments: object) -> str:
    """Write an event's `js`, which calls a module's function with the arguments and the inputs."""
    call = f"{function}(...{json.dumps(arguments)}, ...inputs)"
    return f"async (...inputs) => (await {js_import(module)}).{call}"


def js_notify(module: str, function: str, *arguments: object) -> str:
    """Write a JavaScript function like `js_call`'s, which neither waits nor returns anything.

    If the module can't be fetched, it retries until the call can be made.
    """
    return f"""function notify(...inputs) {{
        {js_import(module)}.then(
            (module) => module.{function}(...{json.dumps(arguments)}, ...inputs),
            () => setTimeout(() => notify(...inputs), {RETRY_MILLISECONDS}),
        );
    }}"""
