"""The `csm-studio` commands. Each imports what it needs when it runs, so that --help is quick."""

import atexit
import gc
import logging
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from csm_core import __version__
from csm_core.cli.diagnose import bench, check, detect
from csm_core.cli.engine import engine
from csm_core.cli.render import render
from csm_core.cli.say import say
from csm_core.cli.serve import serve
from csm_core.cli.split import split
from csm_core.cli.voices import voices
from csm_core.errors import CsmError

# Imports create a million objects that live until exit. At Python's default threshold, the garbage
# collector would spend half a second scanning them.
GC_THRESHOLD = 100_000
ERROR_STATUS = 2  # the exit status after a CsmError

app = typer.Typer(
    help="Conversations spoken by Sesame's CSM-1B.",
    epilog="Each option is also a variable: --data-dir is CSM_STUDIO_DATA_DIR.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (serve, say, render, split, engine, detect, check):
    app.command()(command)
app.add_typer(voices, name="voices")
# The benchmark parses its own arguments, and so prints its own --help.
app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)(bench)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"csm-studio {__version__}")
        raise typer.Exit


# Typer takes the options that stand before a command from this function's parameters.
@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


def _skip_the_last_collection() -> None:
    """Skip the garbage collection at exit, unless Triton would report what is left as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    """Run the command that these arguments name, or else that of the command line."""
    # SIGTERM then tidies up as Ctrl-C does. Off the main thread, `signal` raises ValueError.
    with suppress(ValueError):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(_skip_the_last_collection)

    log = logging.getLogger("csm_core")
    log.setLevel(logging.INFO)
    to_stderr = logging.StreamHandler()
    log.addHandler(to_stderr)
    try:
        app(arguments, prog_name="csm-studio")
    except CsmError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(ERROR_STATUS)
    finally:
        log.removeHandler(to_stderr)
