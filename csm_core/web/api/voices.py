"""The library's voices in OpenAI's API: the list of them, and adding one."""

import time
from typing import Annotated, Any, Literal

from anyio import to_thread
from fastapi import Request
from pydantic import BaseModel, Field

from csm_core.studio.conversation.values import Name, Text
from csm_core.studio.voices.library import Sample
from csm_core.web.api.routing import TheStudio, TheUser, TheWorkspace, new_router, threads_for
from csm_core.web.api.uploads import recording_form

router = new_router("/v1")
AT_ONCE = 4  # recordings that are being made voices


class VoiceRequest(BaseModel):
    name: Name
    #: OpenAI takes the id of a recorded consent. Here any text affirms that the speaker has agreed.
    consent: Annotated[str, Field(pattern=r"\S")]
    type: Literal["audio_sample"] = "audio_sample"
    text: Text = ""  # ours: what is said; if empty, Whisper's transcript


@router.get("/audio/voices")
def voices(studio: TheStudio, workspace: TheWorkspace) -> dict[str, list[dict[str, str]]]:
    return {"voices": [{"id": name, "name": name} for name in studio.library.offered(workspace)]}


@router.post("/audio/voices")
async def add_voice(request: Request, studio: TheStudio, user: TheUser) -> dict[str, Any]:
    user.check_can_keep()
    async with recording_form(request, user.workspace, "audio_sample") as form:
        asked = VoiceRequest.model_validate(dict(form.fields))

        def add() -> Sample:
            with form.saved() as path:
                library, workspace = studio.library, user.workspace
                return library.add_recording(
                    workspace, asked.name, path, form.file_name, asked.text
                )

        added = await to_thread.run_sync(add, limiter=threads_for(request, "voices", AT_ONCE))
    return {
        "id": added.name,
        "object": "audio.voice",
        "type": asked.type,
        "name": added.name,
        "created_at": int(time.time()),
        "text": added.transcript,
        "notice": added.notice,
    }
