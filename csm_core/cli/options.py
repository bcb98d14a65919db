"""The options that several commands share, and the studio that they describe."""

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from csm_core.bundled import DEFAULT_MODEL

if TYPE_CHECKING:
    from csm_core.studio.studio import Studio
    from csm_core.synthesis.loader import Load


def option(name: str, description: str, *short: str, negative: str = "", **settings: Any) -> Any:
    """Declare the option --NAME, which can also be given as the variable CSM_STUDIO_NAME.

    `short` is a form such as "-o", and `negative` the opposite of a flag, such as "/--no-check".
    The `settings` are those of `typer.Option`.
    """
    variable = f"CSM_STUDIO_{name.upper().replace('-', '_')}"
    return typer.Option(
        f"--{name}{negative}",
        *short,
        envvar=variable,
        help=description,
        show_envvar=False,
        **settings,
    )


#: Declares an option that takes no value.
flag = partial(option, metavar=" ", show_default=False)
_model_option = partial(option, rich_help_panel="The model")

Model = Annotated[str, _model_option("model", 'A name on the hub, a folder, or "practice".')]
Device = Annotated[str, _model_option("device", "auto, cuda, cuda:N, mps or cpu.")]
Precision = Annotated[str, _model_option("precision", "auto, float32, bfloat16, float16 or int8.")]
Lora = Annotated[
    str | None, _model_option("lora", "A LoRA adapter to merge: a hub name or a folder.")
]
TokenizerSource = Annotated[
    str | None, _model_option("tokenizer", "Where to find one, if the model has none.")
]
SpeakerModel = Annotated[
    str | None,
    _model_option(
        "speaker-model", "A hub name or a folder with CAM++'s ONNX file, to tell voices apart."
    ),
]
DataDir = Annotated[Path | None, option("data-dir", "Where conversations and voices are kept.")]
Auth = Annotated[str | None, option("auth", "Ask for a login.", metavar="USER:PASSWORD")]
#: --model for the commands that take --engine, where no value means the engine's model.
OptionalModel = Annotated[
    str | None,
    _model_option(
        "model", f'A hub name, a folder or "practice". Default: {DEFAULT_MODEL}, or the engine\'s.'
    ),
]
EngineUrl = Annotated[
    str | None, _model_option("engine", "Speak through a `csm-studio engine` there.", metavar="URL")
]


def open_studio(
    data_dir: Path | None,
    model: str | None,
    device: str = "auto",
    precision: str = "auto",
    lora: str | None = None,
    tokenizer: str | None = None,
    *,
    load: "Load | None" = None,
    speaker_model: str | None = None,
    engine: str | None = None,
) -> "Studio":
    """Open the studio that a command's options describe. Its model isn't loaded yet."""
    from csm_core.studio.studio import Studio
    from csm_core.synthesis.loader import load_here

    quieten_transformers()
    return Studio.open(
        model,
        data_dir,
        device=device,
        precision=precision,
        lora=lora,
        tokenizer=tokenizer,
        speaker_model=speaker_model,
        engine=engine,
        load=load or load_here,
    )


def quieten_transformers() -> None:
    """Hide transformers' advice, which is for programmers. Call this before it is imported."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
