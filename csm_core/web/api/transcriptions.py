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
from csm_core.jobs import JobKind, Steps, portion
from csm_core.jobs.kinds import TRANSCRIPTIONS
from csm_core.jobs.resources import READING, recognition_for
from csm_core.rates import SAMPLE_RATE
from csm_core.recognition.transcriber import Passage
from csm_core.text.captions import TimedWords, write_captions
from csm_core.text.compare import count_syllables
from csm_core.web.api.routing import TheStudio, TheWorkspace, new_router
from csm_core.web.api.uploads import RecordingForm, recording_form
from csm_core.web.api.waiting import result_of

router = new_router("/v1")
TRANSCRIBING = JobKind("transcription", "Transcribing", share=TRANSCRIPTIONS)
DECODED = 0.02  # the part of that job which is done once the recording is decoded


class TranscriptionRequest(BaseModel):
    """`model`, `prompt` and `temperature` are accepted and ignored, like any other field."""

    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    language: Annotated[str, Field(max_length=20)] = ""
    stream: bool = False


@router.post("/audio/transcriptions")
async def transcriptions(request: Request, studio: TheStudio, workspace: TheWorkspace) -> Response:
    def listen(form: RecordingForm, asked: TranscriptionRequest) -> Steps[Response]:
        options = workspace.settings().for_transcripts
        language = asked.language.lower().partition("-")[0] or options.language
        options = replace(options, language=language, task="transcribe")
        with (
            form.saved() as path,
            open_audio(path, form.file_name, folder=path.parent, progress_until=DECODED) as audio,
        ):
            yield recognition_for(len(audio))
            with portion(DECODED, 1):
                passages = yield from studio.transcriber.passages(audio, options)
        return _response(asked, language or "", passages, len(audio))

    with studio.jobs.open(TRANSCRIBING, workspace.owner, title="a recording") as job:
        async with recording_form(request, workspace, job, "file") as form:
            if "word" in form.fields.getlist("timestamp_granularities[]"):
                raise InputError(
                    "Times are given by segment only. Leave timestamp_granularities out."
                )
            steps = listen(form, TranscriptionRequest.model_validate(dict(form.fields)))
            return await result_of(studio.jobs.run(job, READING, steps), cancel_with=request)


def _response(
    asked: TranscriptionRequest, language: str, passages: list[Passage], samples: int
) -> Response:
    text, kind = " ".join(passage.text for passage in passages), asked.response_format
    if asked.stream:
        events = (
            {"type": "transcript.text.delta", "delta": text},
            {"type": "transcript.text.done", "text": text},
        )
        return Response(
            "".join(f"data: {json.dumps(e)}\n\n" for e in events), media_type="text/event-stream"
        )
    if kind in ("srt", "vtt"):
        return PlainTextResponse(write_captions(map(_utterance, passages), kind))
    if kind == "text":
        return PlainTextResponse(f"{text}\n")
    segments = [
        {"id": n, "start": start / SAMPLE_RATE, "end": stop / SAMPLE_RATE, "text": words}
        for n, (start, stop, words) in enumerate(passages)
    ]
    more = {
        "task": "transcribe",
        "language": language,
        "duration": samples / SAMPLE_RATE,
        "segments": segments,
    }
    return JSONResponse({"text": text} | (more if kind == "verbose_json" else {}))


def _utterance(passage: Passage) -> TimedWords:
    """Time is shared out by syllables."""
    words, (start, stop, _) = passage.text.split(), passage
    *counts, total = [0, *accumulate(max(count_syllables([word]), 1) for word in words)]
    starts = [(start + (stop - start) * count / total) / SAMPLE_RATE for count in counts]
    return TimedWords("", words, starts, stop / SAMPLE_RATE)
