"""OpenAI's transcription API."""

import json
from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Request
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse, PlainTextResponse, Response

from csm_core.audio.files import open_audio
from csm_core.audio.samples import Samples
from csm_core.errors import InputError
from csm_core.jobs import Steps, portion
from csm_core.jobs.resources import READING, recognition_for
from csm_core.rates import SAMPLE_RATE
from csm_core.recognition.loops import compression_ratio
from csm_core.recognition.options import WhisperOptions
from csm_core.recognition.passage import TimedWord, Transcript
from csm_core.recognition.sentences import TimedSentence, timed_sentences
from csm_core.recognition.transcriber import TRANSCRIBING, Transcriber
from csm_core.text.captions import TimedWords, write_captions
from csm_core.web.api.routing import TheStudio, TheWorkspace, new_router
from csm_core.web.api.uploads import RecordingForm, recording_form
from csm_core.web.api.waiting import result_of

router = new_router("/v1")
# The job's progress, from 0 to 1, after each of these stages.
DECODED = 0.02
TRANSCRIBED_BEFORE_TIMING = 0.7
SEEK_UNITS_PER_SECOND = 100

LanguageCode = Annotated[str, Field(max_length=20)]


class TranscriptionRequest(BaseModel):
    """The form's fields. `model`, `prompt`, `temperature` and any unknown one are ignored."""

    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    language: LanguageCode = ""
    languages: Annotated[list[LanguageCode], Field(max_length=100)] = []
    timestamp_granularities: list[Literal["segment", "word"]] = []
    stream: bool = False

    @classmethod
    def of_form(cls, form: RecordingForm) -> "TranscriptionRequest":
        """Read a form, in which a list is a field that is repeated, with or without "[]"."""
        fields: dict[str, Any] = dict(form.fields)
        for name in ("languages", "timestamp_granularities"):
            fields[name] = form.fields.getlist(f"{name}[]") + form.fields.getlist(name)
        asked = cls.model_validate(fields)
        if "word" in asked.timestamp_granularities and asked.response_format != "verbose_json":
            raise InputError("The times of words need the response_format verbose_json.")
        return asked

    @property
    def language_codes(self) -> tuple[str, ...]:
        """The languages that the recording may be in, with "en" for such as "en-US"."""
        tags = [tag for tag in [self.language, *self.languages] if tag]
        return tuple(tag.lower().partition("-")[0] for tag in tags)


@router.post("/audio/transcriptions")
async def transcriptions(request: Request, studio: TheStudio, workspace: TheWorkspace) -> Response:
    """Transcribe the recording in a multipart form."""

    def transcribe(form: RecordingForm, asked: TranscriptionRequest) -> Steps[Response]:
        options = workspace.settings().for_transcripts
        languages = asked.language_codes or options.languages
        options = replace(options, languages=languages, task="transcribe")
        with (
            form.saved() as path,
            open_audio(path, form.file_name, folder=path.parent, progress_until=DECODED) as audio,
        ):
            yield recognition_for(len(audio))
            with portion(DECODED, 1):
                return (yield from _respond(studio.transcriber, audio, options, asked))

    with studio.jobs.open(TRANSCRIBING, workspace.job_owner, title="a recording") as job:
        async with recording_form(request, workspace, job, "file") as form:
            steps = transcribe(form, TranscriptionRequest.of_form(form))
            return await result_of(studio.jobs.run(job, READING, steps), cancel_with=request)


def _respond(
    transcriber: Transcriber, audio: Samples, options: WhisperOptions, asked: TranscriptionRequest
) -> Steps[Response]:
    """Transcribe a recording, and time its words if the format that is asked for has times."""
    kind = asked.response_format
    if asked.stream or kind in ("json", "text"):
        transcript = yield from transcriber.transcript(audio, options)
        return _untimed_response(asked, transcript.text)

    with portion(0, TRANSCRIBED_BEFORE_TIMING):
        transcript = yield from transcriber.transcript(audio, options)
    with portion(TRANSCRIBED_BEFORE_TIMING, 1):
        sentences = yield from timed_sentences(transcriber, audio, transcript, options)
    if kind in ("srt", "vtt"):
        return PlainTextResponse(write_captions(map(_for_captions, sentences), kind))

    verbose: dict[str, Any] = {
        "text": transcript.text,
        "task": "transcribe",
        "language": _language_of(transcript, options),
        "duration": len(audio) / SAMPLE_RATE,
        "segments": [
            _segment(number, sentence, transcriber.tokens_of(sentence.text, options))
            for number, sentence in enumerate(sentences)
        ],
    }
    if "word" in asked.timestamp_granularities:
        verbose["words"] = [_word(word) for sentence in sentences for word in sentence.words]
    return JSONResponse(verbose)


def _untimed_response(asked: TranscriptionRequest, text: str) -> Response:
    if asked.stream:
        events = (
            {"type": "transcript.text.delta", "delta": text},
            {"type": "transcript.text.done", "text": text},
        )
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        return Response(body, media_type="text/event-stream")
    if asked.response_format == "text":
        return PlainTextResponse(f"{text}\n")
    return JSONResponse({"text": text})


def _language_of(transcript: Transcript, options: WhisperOptions) -> str:
    """Return the transcript's language. One with no words has the first that was asked for."""
    if not transcript.passages and options.languages:
        return options.languages[0]
    return transcript.language


def _segment(number: int, sentence: TimedSentence, tokens: list[int]) -> dict[str, Any]:
    """Describe a sentence as OpenAI does. As there, the measures are those of its whole passage."""
    passage = sentence.passage
    return {
        "id": number,
        "seek": passage.start * SEEK_UNITS_PER_SECOND // SAMPLE_RATE,
        "start": _seconds(sentence.words[0].start),
        "end": _seconds(sentence.words[-1].stop),
        "text": sentence.text,
        "tokens": tokens,
        "temperature": 0.0,
        "avg_logprob": passage.mean_logprob,
        "compression_ratio": compression_ratio(passage.text),
        "no_speech_prob": passage.no_speech_probability,
    }


def _word(word: TimedWord) -> dict[str, Any]:
    return {"word": word.text, "start": _seconds(word.start), "end": _seconds(word.stop)}


def _for_captions(sentence: TimedSentence) -> TimedWords:
    return TimedWords(
        name="",
        words=[word.text for word in sentence.words],
        starts=[_seconds(word.start) for word in sentence.words],
        stop=_seconds(sentence.words[-1].stop),
    )


def _seconds(samples: int) -> float:
    return samples * 1000 // SAMPLE_RATE / 1000
