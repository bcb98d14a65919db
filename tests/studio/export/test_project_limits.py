"""A small project file that stands for a huge one is refused before it is expanded."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest

from csm_core.errors import InputError
from csm_core.studio.conversation import edits
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.records import Turn
from csm_core.studio.export.project import import_project, write_project
from csm_core.studio.recordings.recorded import store_recording
from csm_core.studio.store.workspace import Workspace


@pytest.fixture
def entries(tmp_path):
    """The files of a project with one recorded turn."""
    files, conversation = Workspace(tmp_path / "source").files, Conversation.blank()
    turn = Turn(speaker=conversation.speakers[0].id)
    recording, take = store_recording(files, turn.id, np.zeros(80 * 24_000, np.float32))
    edits.insert(conversation, turn)
    conversation.put(recording)
    edits.add_take(conversation, take)
    write_project(conversation, files, file := io.BytesIO())
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def refusal(tmp_path, entries):
    """Return the message with which these files are refused, and the memory that it took."""
    with zipfile.ZipFile(tmp_path / "in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    assert (tmp_path / "in.zip").stat().st_size < 2_000_000
    workspace = Workspace(tmp_path / "target")
    tracemalloc.start()
    try:
        with pytest.raises(InputError) as caught:
            import_project(workspace, tmp_path / "in.zip", "It")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert workspace.conversations.search() == []
    return str(caught.value), peak


def many(item, count):
    return f"[{','.join([item] * count)}]"


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("takes", "message"),
    [
        (lambda: many("{}", 3_000_000), "more than 500,000 records"),
        (lambda: many("[]", 3_000_000), "more than 500,000 records"),
        (lambda: many("0", 6_000_000), "more than 500,000 records"),
        (lambda: many("{}", 400_000), "damaged"),
        (lambda: f'[{{"turn": "0", "pieces": {many("{}", 400_000)}}}]', "damaged"),
        (lambda: many('{"turn": "0"}', 400_000), "too many takes"),
        (lambda: json.dumps([dict.fromkeys(range(200_000))]), "too many fields"),
    ],
    ids=range(7),
)
def test_an_index_of_very_many_records(tmp_path, entries, version, takes, message):
    index = json.loads(entries["project.json"]) | {"format": version, "takes": None}
    if version == 2:
        index |= {"title": "", "turns": []}
    text = json.dumps(index).replace('"takes": null', f'"takes": {takes()}')
    said, peak = refusal(tmp_path, entries | {"project.json": text})
    assert message in said
    assert peak < 150_000_000


def test_sound_that_unpacks_to_far_more_than_its_size(tmp_path, entries):
    said, peak = refusal(tmp_path, entries | {"files/more.wav": bytes(50_000_000)})
    assert "more than 20 times its size" in said
    assert peak < 1_000_000


def test_records_that_would_have_the_model_hear_more_than_it_can(tmp_path, entries):
    index = json.loads(entries["project.json"])
    (take,) = index["takes"]
    clips = [{"samples": take["samples"], "transcript": ""}]
    speaker = index["speakers"][0] | {"voice": {"name": "", "audio": take["audio"], "clips": clips}}
    sections = [take["sections"][0] | {"stop": 1}] * 4000
    sampling = {"model": "", "seed": 0, "temperature": 1, "top_k": 1, "codes": None, "codebooks": 8}
    generation = sampling | {"voice": {"digest": "0" * 32, "sections": sections}}
    pieces = [{"text": "", "start": 0, "stop": 1}]
    line = take | {"id": "1" * 12, "sections": [], "generation": generation, "pieces": pieces}
    for changes, message in [
        ({"takes": [take | {"sections": sections}, line]}, "too many sections"),
        ({"takes": [take | {"excerpt": None}]}, "hear too much of a recording"),
        ({"speakers": [speaker]}, "a voice is too long"),
        ({"takes": [take | {"id": f"{n:012}"} for n in range(300)]}, "too many takes"),
    ]:
        assert (
            message in refusal(tmp_path, entries | {"project.json": json.dumps(index | changes)})[0]
        )
