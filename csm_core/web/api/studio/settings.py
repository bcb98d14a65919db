"""What a page needs to start; its settings; and the model."""

from typing import Annotated, Any

from pydantic import Field

from csm_core import limits
from csm_core.errors import InputError
from csm_core.studio.conversation.examples import examples
from csm_core.studio.conversation.schema import Settings, Text
from csm_core.studio.conversation.staleness import spoken
from csm_core.studio.speech.assembly import spelt_words
from csm_core.web.api.routing import Message, TheStudio, TheUser, TheWorkspace, new_router

router = new_router("/studio")


class Start(Message):
    settings: Settings
    examples: list[str]
    is_owner: bool
    workspace: str | None  # a visitor's, for the addresses of its files
    notice: str
    kept_days: int | None
    limits: dict[str, Any]


class Draft(Message):
    text: Text


class Preview(Message):
    spoken: str
    spelt: list[str]


class Switch(Message):
    model: Annotated[Text, Field(min_length=1)]
    lora: Text = ""


@router.post("/start")
def start(user: TheUser) -> Start:
    return Start(
        settings=user.workspace.settings(),
        examples=[*examples()],
        is_owner=user.is_owner,
        workspace=None if user.is_owner else user.workspace.folder.name,
        notice=user.workspace.notice() if user.is_owner else "",
        kept_days=None if user.is_owner else limits.VISITOR_IDLE_SECONDS // 86400,
        limits={name: value for name, value in vars(limits).items() if name.isupper()},
    )


@router.patch("/settings")
def change_settings(workspace: TheWorkspace, changes: Settings) -> Settings:
    """Only the fields that are sent."""
    return workspace.change_settings(**changes.model_dump(exclude_unset=True))


@router.post("/preview")
def preview(studio: TheStudio, workspace: TheWorkspace, draft: Draft) -> Preview:
    said, info = spoken(draft.text, workspace.settings().pronunciations), studio.models.info
    return Preview(spoken=said, spelt=spelt_words(info, said) if info else [])


@router.post("/model/retry")
def retry_model(studio: TheStudio) -> None:
    studio.transcriber.retry()
    studio.models.start()


@router.put("/model")
def switch_model(studio: TheStudio, user: TheUser, asked: Switch) -> None:
    _check_owner(user)
    studio.models.switch(asked.model, asked.lora or None)


@router.post("/model/keep")
def keep_model(studio: TheStudio, user: TheUser) -> None:
    """Give up the model that is loading or has failed, for the one that speaks."""
    _check_owner(user)
    studio.models.keep()


def _check_owner(user: TheUser) -> None:
    if not user.is_owner:
        raise InputError("Only the studio's owner can switch its model.")
