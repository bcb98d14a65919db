"""The options that several commands share, and the studio that they describe."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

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
Words = Annotated[str | None, _model("tokenizer", "Where to find one, if the model has none.")]
SpeakerModel = Annotated[
    str | None,
    _model("speaker-model", "A hub name or a folder with ve.safetensors, to tell voices apart."),
]
DataDir = Annotated[Path | None, option("data-dir", "Where conversations and voices are kept.")]


def open_studio(
    data_dir: Path | None, *spec: Any, load: "Load | None" = None, speaker_model: str | None = None
) -> "Studio":
    from transformers.utils import logging

    from csm_core.studio.studio import Studio
    from csm_core.synthesis.loader import ModelLoader
    from csm_core.synthesis.local import LocalSynthesizer
    from csm_core.synthesis.model_spec import ModelSpec

    # Its advice is for programmers. Downloads keep their progress bars, which are the hub's.
    logging.set_verbosity_error()
    logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    return Studio(
        ModelLoader(ModelSpec(*spec), load or LocalSynthesizer.load), data_dir, speaker_model
    )
