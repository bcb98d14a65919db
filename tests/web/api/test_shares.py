"""One visitor can't take the threads, the memory or the disk from the others."""

import io
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import soundfile

from csm_core import limits
from csm_core.jobs import PART, STUDIO, registry
from csm_core.jobs.resources import QUICK_RECOGNITION, RECOGNITION, WRITING
from csm_core.recognition.transcriber import TRANSCRIBING
from csm_core.studio.export.jobs import EXPORTING
from csm_core.studio.recordings.listening import ADDING_A_RECORDING
from harness.client import Client
from harness.server import SharedAddress, eventually, free_port, serving
from tests.support.held import resources_held


@pytest.fixture(scope="module")
def shared(shared_studio):
    with serving(shared_studio, SharedAddress(port=free_port())) as address:
        yield address


@pytest.fixture
def ann(shared, studio):
    return Client(shared)


@pytest.fixture
def bob(shared, studio):
    return Client(shared)


def owner_of(studio, client):
    return studio.visitor(client.cookies["csm_studio"]).job_owner


def flac(audio):
    file = io.BytesIO()
    soundfile.write(file, audio, 24_000, format="FLAC")
    return file.getvalue()


@contextmanager
def unfinished_upload(client, conversation, sent_bytes):
    """Announces more bytes than it sends, and then stays silent."""
    address = urlsplit(str(client.base_url))
    head = (
        f"POST /studio/conversations/{conversation}/recordings?name=slow.wav HTTP/1.1\r\n"
        f"Host: {address.netloc}\r\nCookie: csm_studio={client.cookies['csm_studio']}\r\n"
        f"Content-Length: {2 * sent_bytes}\r\n\r\n"
    )
    with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
        connection.sendall(head.encode() + bytes(sent_bytes))
        yield connection


def test_exports_past_the_share_are_refused_and_hold_up_nobody(ann, bob, studio, voices):
    conversation, bobs = ann.new(), bob.new()
    for client, where in ((ann, conversation), (bob, bobs)):
        client.record(where, voices["John"].read_bytes(), transcript="Hello.").raise_for_status()
    owner = owner_of(studio, ann)
    with ThreadPoolExecutor(45) as pool:
        with resources_held(studio.jobs, owner, WRITING):
            answers = [pool.submit(ann.export, conversation) for _ in range(45)]
            eventually(lambda: sum(answer.done() for answer in answers) == 45 - 4)
            assert len(studio.jobs.find(owner, EXPORTING)) == limits.VISITOR_EXPORTS == 4
            bob.call("PUT", f"conversations/{bobs}/fields/title", value="Mine", was="Untitled")
            assert "is downloaded" in bob.export(bobs)
        notes = [answer.result() for answer in answers]
    assert sum("You have 4 exports under way" in note for note in notes) == 41
    assert sum("is downloaded" in note for note in notes) == 4


def test_long_transcriptions_hold_up_no_short_clip_and_can_be_cancelled(
    ann, bob, studio, context, monkeypatch
):
    monkeypatch.setattr(registry, "SHOWN_AFTER_SECONDS", 0)
    long, short = flac(np.resize(context[0].audio, 40 * 24_000)), flac(context[1].audio)
    owner = owner_of(studio, ann)
    with ThreadPoolExecutor(16) as pool, resources_held(studio.jobs, owner, RECOGNITION):
        answers = [pool.submit(ann.transcribe, long) for _ in range(16)]
        eventually(lambda: len(studio.jobs.find(owner, TRANSCRIBING)) == 16)
        assert ann.transcribe(short).status_code == 429
        assert bob.transcribe(short).json()["text"].startswith("Hello there")

        jobs = ann.call("GET", "jobs")
        assert {(job["label"], job["title"]) for job in jobs} == {("Transcribing", "clip.flac")}
        assert bob.call("GET", "jobs") == []
        bob.call("DELETE", f"jobs/{jobs[0]['id']}")
        assert not any(job.is_cancelled for job in studio.jobs.find(owner))
        for job in jobs:
            ann.call("DELETE", f"jobs/{job['id']}")
        assert {answer.result().status_code for answer in answers} == {409}


def test_a_visitor_cannot_cancel_a_download_that_all_need(ann, studio):
    with studio.jobs.open(PART, STUDIO) as download:
        assert ann.delete(f"/studio/jobs/{download.id}").status_code == 400
        assert not download.is_cancelled


def test_unfinished_uploads_count_to_the_share(ann, bob, studio, voices, monkeypatch):
    monkeypatch.setattr(limits, "VISITOR_WORK_BYTES", 2_000_000)
    conversation, clip, owner = ann.new(), voices["John"].read_bytes(), owner_of(studio, ann)
    with ExitStack() as stack:
        stack.enter_context(unfinished_upload(ann, conversation, 1_990_000))
        eventually(lambda: sum(job.disk_bytes for job in studio.jobs.find(owner)) == 1_990_000)
        assert "of the disk" in ann.record(conversation, clip, transcript="Hi.").text
        assert bob.record(bob.new(), clip, transcript="Hi.").status_code == 200
        for _ in range(limits.VISITOR_UPLOADS - 1):
            stack.enter_context(unfinished_upload(ann, conversation, 1))
        eventually(lambda: len(studio.jobs.find(owner, ADDING_A_RECORDING)) == 4)
        assert "You have 4 uploads under way" in ann.record(conversation, b"").text
    eventually(lambda: not studio.jobs.find(owner))
    assert ann.record(conversation, clip, transcript="Hi.").status_code == 200


def test_an_upload_that_stalls_is_given_up(ann, studio, monkeypatch):
    conversation = ann.new()
    monkeypatch.setattr(limits, "STALLED_SECONDS", 0.2)
    with unfinished_upload(ann, conversation, 1000) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 400")
    assert not list(studio.folder.glob("visitors/*/.csm-*"))


def test_a_small_file_of_long_silence_cannot_fill_the_disk(ann, studio, monkeypatch):
    monkeypatch.setattr(limits, "VISITOR_WORK_BYTES", 5_000_000)
    silence = flac(np.zeros(600 * 24_000, np.int16))
    assert len(silence) < 100_000
    conversation = ann.call("POST", "start")["latest"]
    for answer in (ann.record(conversation, silence), ann.transcribe(silence)):
        assert (answer.status_code, "of the disk" in answer.text) == (429, True)
    assert list(studio.folder.glob("visitors/*")) == []


def test_a_visit_costs_nothing_until_something_is_saved(shared, studio):
    for _ in range(5):
        visitor = Client(shared)
        conversation = visitor.call("POST", "start")["latest"]
        assert next(visitor.events(conversation))["changes"]["order"] == []
        assert visitor.listed() == [conversation]
    assert list(studio.folder.glob("visitors/*")) == []
    visitor.call("PUT", f"conversations/{conversation}/fields/title", value="Mine", was="Untitled")
    assert len(list(studio.folder.glob("visitors/*"))) == 1
    assert visitor.call("POST", "start")["latest"] == conversation


def test_an_upload_whose_job_is_refused_is_removed(ann, studio):
    (path,) = ann.upload(b"a project", "talk.csmstudio").json()
    with ExitStack() as stack:
        for _ in range(limits.VISITOR_UPLOADS):
            stack.enter_context(studio.jobs.open(ADDING_A_RECORDING, owner_of(studio, ann)))
        assert "You have 4 uploads" in ann.event("add_project", ann.file(path))[-1]
    assert not Path(path).exists()


def test_requests_for_word_times_cannot_take_all_of_the_servers_threads(ann, studio, voices):
    conversation = ann.new()
    ann.record(conversation, voices["John"].read_bytes(), transcript="Hello there.")
    path = f"/studio/conversations/{conversation}/turns/{ann.turns(conversation)[0]['id']}/words"
    with ThreadPoolExecutor(45) as pool:
        with resources_held(studio.jobs, owner_of(studio, ann), QUICK_RECOGNITION):
            answers = [pool.submit(ann.get, path) for _ in range(45)]
            eventually(lambda: sum(answer.done() for answer in answers) == 45 - 6, 50)
        assert Counter(answer.result().status_code for answer in answers) == {200: 6, 429: 39}
