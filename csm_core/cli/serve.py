"""`csm-studio serve`, which starts the studio's page and its APIs."""

import os
from functools import partial
from typing import Annotated

from csm_core.bundled import DEFAULT_MODEL
from csm_core.cli import options
from csm_core.cli.options import DataDir, Device, Lora, Precision, TokenizerSource, flag, option
from csm_core.cli.progress import tell
from csm_core.errors import InputError
from csm_core.web.address import Address, login_of

_talk_option = partial(option, rich_help_panel="Talk")


def serve(
    host: Annotated[str | None, option("host", "Default: this machine only.")] = None,
    port: Annotated[int | None, option("port", "Default: 7860 or the next.", max=65535)] = None,
    auth: options.Auth = None,
    share: Annotated[bool, flag("share", "Also open a public link through Gradio.")] = False,
    root_path: Annotated[
        str, option("root-path", "Under which a proxy shows the studio.", metavar="/PATH")
    ] = "",
    allow_host: Annotated[
        list[str] | None,
        option("allow-host", "Admit another host name, or pages there.", metavar="NAME"),
    ] = None,
    as_owner: Annotated[
        bool, flag("as-owner", "Give the login your own workspace, on any address.")
    ] = False,
    slots: Annotated[int | None, option("slots", "Lines spoken together.", min=1, max=256)] = None,
    data_dir: DataDir = None,
    model: Annotated[
        str | None,
        option(
            "model",
            f'A hub name, a folder or "practice". Default: the last used, or {DEFAULT_MODEL}.',
        ),
    ] = None,
    engine: options.EngineUrl = None,
    device: Device = "auto",
    precision: Precision = "auto",
    lora: Lora = None,
    tokenizer: TokenizerSource = None,
    speaker_model: options.SpeakerModel = None,
    chat_url: Annotated[
        str | None,
        _talk_option("chat-url", "An OpenAI-compatible server, for the words.", metavar="URL"),
    ] = None,
    chat_model: Annotated[
        str | None,
        _talk_option(
            "chat-model",
            "That server's model; without one, a hub name or a folder.",
            metavar="NAME",
        ),
    ] = None,
    chat_key: Annotated[
        str | None, _talk_option("chat-key", "Better given as CSM_STUDIO_CHAT_KEY.", metavar="KEY")
    ] = None,
) -> None:
    """Start the studio: its page and its APIs."""
    address = Address(
        host=host or os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"),
        port=port,
        share=share,
        login=login_of(auth),
        root_path=root_path or os.environ.get("GRADIO_ROOT_PATH", ""),
        allowed_hosts=tuple(allow_host or ()),
        as_owner=as_owner,
    )
    if engine and slots:
        tell("--slots is the engine's, and does nothing here.")
    if chat_key and not chat_url:
        raise InputError("A chat key is for a server. Name that with --chat-url.")

    speaks_on_zerogpu = _is_zerogpu_space() and not engine
    if speaks_on_zerogpu:
        from csm_core.synthesis.zerogpu import ZeroGpuSynthesizer  # before anything touches CUDA
    from csm_core.studio.store.workspace import Workspace, owners_folder
    from csm_core.studio.talk.chat_local import LocalChat
    from csm_core.studio.talk.chat_server import ChatServer
    from csm_core.synthesis.loader import Load, load_here
    from csm_core.web.server import serve as serve_studio

    names_a_model = model or lora or tokenizer or engine
    if not names_a_model:
        last_used = Workspace(owners_folder(data_dir)).chosen_model()
        if last_used:
            model = last_used.model
            lora = last_used.lora
            tokenizer = last_used.tokenizer

    load: Load
    if speaks_on_zerogpu:
        load = ZeroGpuSynthesizer.load
    else:
        load = partial(load_here, slots=slots, shared=address.has_visitors)
    studio = options.open_studio(
        data_dir,
        model,
        device,
        precision,
        lora,
        tokenizer,
        load=load,
        speaker_model=speaker_model,
        engine=engine,
    )
    if chat_url:
        studio.chat = ChatServer(chat_url, chat_model, chat_key)
    else:
        studio.chat = LocalChat(studio.models, chat_model)
    if speaks_on_zerogpu:
        studio.models.load_once()
    serve_studio(studio, address)


def _is_zerogpu_space() -> bool:
    """Tell whether this is a Hugging Face Space whose hardware is ZeroGPU."""
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")
