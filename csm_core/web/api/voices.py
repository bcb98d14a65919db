"""The library's voices in OpenAI's API: the list of them, and adding one."""

import time
from typing import Any, Literal

from fastapi import Request
from pydantic import BaseModel

from csm_core.errors import InputError
from csm_core.jobs import Steps
from csm_core.jobs.resources import READING
from csm_core.studio.conversation.values import Name, Text
from csm_core.studio.voices.library import ADDING_A_VOICE
from csm_core.studio.voices.samples import Sample
from csm_core.web.api.routing import TheStudio, TheUser, TheWorkspace, new_router
from csm_core.web.api.uploads import RecordingForm, recording_form
from csm_core.web.api.waiting import result_of

router = new_router("/v1")


class VoiceRequest(BaseModel):
    """The fields of the form that adds a voice, beside its recording."""

    name: Name
    #: OpenAI takes the id of a recorded consent. Here any text affirms that the speaker has agreed.
    consent: str = ""
    type: Literal["audio_sample"] = "audio_sample"
    text: Text = ""  # what is said, or else Whisper's transcript. OpenAI has no such field.


@router.get("/audio/voices")
def voices(studio: TheStudio, workspace: TheWorkspace) -> dict[str, list[dict[str, str]]]:
    """List the voices that the speech API takes."""
    names = studio.library.offered(workspace)
    return {"voices": [{"id": name, "name": name} for name in names]}


@router.post("/audio/voices")
async def add_voice(request: Request, studio: TheStudio, user: TheUser) -> dict[str, Any]:
    """Add a voice to the library, from the recording in a multipart form."""
    user.check_can_keep()
    workspace = user.workspace

    def add(form: RecordingForm, asked: VoiceRequest) -> Steps[Sample]:
        with form.saved() as path:
            library = studio.library
            steps = library.add_recording(workspace, asked.name, path, form.file_name, asked.text)
            return (yield from steps)

    with studio.jobs.open(ADDING_A_VOICE, workspace.job_owner, title="a recording") as job:
        async with recording_form(request, workspace, job, "audio_sample") as form:
            asked = VoiceRequest.model_validate(dict(form.fields))
            if not asked.consent.strip():
                raise InputError("Affirm in `consent` that the speaker has agreed to this use.")
            studio.jobs.run(job, READING, add(form, asked))
            added: Sample = await result_of(job)
    return {
        "id": added.name,
        "object": "audio.voice",
        "type": asked.type,
        "name": added.name,
        "created_at": int(time.time()),
        "text": added.transcript,
        "notice": added.notice,
    }
