"""OpenAI's transcription API."""

import json
from dataclasses import replace
from itertools import accumulate
from typing import Annotated, Literal

from fastapi import Request
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse, PlainTextResponse, Response

from csm_core.audio.files import open_audio
from csm_core.errors import InputError
from csm_core.jobs import Steps, portion
from csm_core.jobs.resources import READING, recognition_for
from csm_core.rates import SAMPLE_RATE
from csm_core.recognition.transcriber import TRANSCRIBING, Passage
from csm_core.text.captions import TimedWords, write_captions
from csm_core.text.compare import count_syllables
from csm_core.web.api.routing import TheStudio, TheWorkspace, new_router
from csm_core.web.api.uploads import RecordingForm, recording_form
from csm_core.web.api.waiting import result_of

router = new_router("/v1")
PROGRESS_WHEN_DECODED = 0.02  # the fraction of that job which decoding the recording takes


class TranscriptionRequest(BaseModel):
    """The form's fields. `model`, `prompt`, `temperature` and any unknown one are ignored."""

    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    language: Annotated[str, Field(max_length=20)] = ""
    stream: bool = False


@router.post("/audio/transcriptions")
async def transcriptions(request: Request, studio: TheStudio, workspace: TheWorkspace) -> Response:
    """Transcribe the recording in a multipart form."""

    def transcribe(form: RecordingForm, asked: TranscriptionRequest) -> Steps[Response]:
        options = workspace.settings().for_transcripts
        asked_language, _, _ = asked.language.lower().partition("-")  # "en-US" is "en"
        language = asked_language or options.language
        options = replace(options, language=language, task="transcribe")
        with (
            form.saved() as path,
            open_audio(
                path, form.file_name, folder=path.parent, progress_until=PROGRESS_WHEN_DECODED
            ) as audio,
        ):
            yield recognition_for(len(audio))
            with portion(PROGRESS_WHEN_DECODED, 1):
                passages = yield from studio.transcriber.passages(audio, options)
        return _response(asked, language or "", passages, len(audio))

    with studio.jobs.open(TRANSCRIBING, workspace.job_owner, title="a recording") as job:
        async with recording_form(request, workspace, job, "file") as form:
            if "word" in form.fields.getlist("timestamp_granularities[]"):
                raise InputError(
                    "Times are given by segment only. Leave timestamp_granularities out."
                )
            asked = TranscriptionRequest.model_validate(dict(form.fields))
            steps = transcribe(form, asked)
            return await result_of(studio.jobs.run(job, READING, steps), cancel_with=request)


def _response(
    asked: TranscriptionRequest, language: str, passages: list[Passage], samples: int
) -> Response:
    """Give the transcript of a recording of so many samples the format that is asked for."""
    text = " ".join(passage.text for passage in passages)
    if asked.stream:
        events = (
            {"type": "transcript.text.delta", "delta": text},
            {"type": "transcript.text.done", "text": text},
        )
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return Response(body, media_type="text/event-stream")

    kind = asked.response_format
    if kind in ("srt", "vtt"):
        return PlainTextResponse(write_captions(map(_timed_words, passages), kind))
    if kind == "text":
        return PlainTextResponse(f"{text}\n")
    if kind == "json":
        return JSONResponse({"text": text})

    segments = [
        {"id": index, "start": start / SAMPLE_RATE, "end": stop / SAMPLE_RATE, "text": words}
        for index, (start, stop, words) in enumerate(passages)
    ]
    verbose = {
        "text": text,
        "task": "transcribe",
        "language": language,
        "duration": samples / SAMPLE_RATE,
        "segments": segments,
    }
    return JSONResponse(verbose)


def _timed_words(passage: Passage) -> TimedWords:
    """Estimate when each word starts, by sharing the passage's time out among its syllables."""
    words = passage.text.split()
    syllables = [max(count_syllables([word]), 1) for word in words]
    *syllables_before, total = accumulate(syllables, initial=0)
    length = passage.stop - passage.start
    starts = [
        (passage.start + length * before / total) / SAMPLE_RATE for before in syllables_before
    ]
    return TimedWords(name="", words=words, starts=starts, stop=passage.stop / SAMPLE_RATE)
