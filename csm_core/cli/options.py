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


def option(name: str, description: str, *short: str, **more: Any) -> Any:
    variable = f"CSM_STUDIO_{name.upper().replace('-', '_')}"
    flag = f"--{name}" + more.pop("negative", "")
    return typer.Option(flag, *short, envvar=variable, help=description, show_envvar=False, **more)


flag = partial(option, metavar=" ", show_default=False)
_model = partial(option, rich_help_panel="The model")
Model = Annotated[str, _model("model", 'A name on the hub, a folder, or "practice".')]
Device = Annotated[str, _model("device", "auto, cuda, cuda:N, mps or cpu.")]
Precision = Annotated[str, _model("precision", "auto, float32, bfloat16, float16 or int8.")]
Lora = Annotated[str | None, _model("lora", "A LoRA adapter to merge: a hub name or a folder.")]
TokenizerSource = Annotated[
    str | None, _model("tokenizer", "Where to find one, if the model has none.")
]
SpeakerModel = Annotated[
    str | None,
    _model("speaker-model", "A hub name or a folder with ve.safetensors, to tell voices apart."),
]
DataDir = Annotated[Path | None, option("data-dir", "Where conversations and voices are kept.")]
Auth = Annotated[str | None, option("auth", "Ask for a login.", metavar="USER:PASSWORD")]
AnyModel = Annotated[
    str | None,
    _model(
        "model", f'A hub name, a folder or "practice". Default: {DEFAULT_MODEL}, or the engine\'s.'
    ),
]
EngineUrl = Annotated[
    str | None, _model("engine", "Speak through a `csm-studio engine` there.", metavar="URL")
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
    from csm_core.studio.studio import Studio
    from csm_core.synthesis.loader import load_here

    quieten()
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


def quieten() -> None:
    """transformers' advice is for programmers. It reads this when it is first imported, if ever."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
