"""Editing a conversation as a script never harms a take."""

import io
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from csm_core import CsmError, spoken_form
from csm_core.errors import ConflictError
from csm_core.studio.conversation import edits, scripts, speakers
from csm_core.studio.conversation.conversation import Conversation
from csm_core.studio.conversation.scripts import ScriptEdit, as_script
from csm_core.studio.conversation.take import FollowedVoice, Generation, Piece, StoredTake
from csm_core.studio.conversation.values import digest_of
from csm_core.studio.scripts.editing import edit_script
from csm_core.text.script.reader import read_script

SCRIPT = "Ann: Good morning.\n[A door opens.]\n[pause 2s]\nBob: Hello my friend.\nAnn: Come in.\n"


def give_takes(desk):
    audio = desk.workspace.files.put(io.BytesIO(b"sound"), "flac")
    desk.edit(add_takes, audio)


def add_takes(conversation, audio):
    for turn in conversation.in_order():
        if turn.kind == "speech":
            how = {"model": "practice", "seed": 0, "temperature": 1, "top_k": 1, "codebooks": 8}
            voice = conversation.speaker(turn.speaker).voice
            followed = voice and FollowedVoice(digest=digest_of(voice.audio))
            made = Generation(voice=followed, codes=None, **how)
            sound = {"audio": audio, "samples": 1, "outline": "", "generation": made}
            pieces = [Piece(text=turn.text, start=0, stop=1)]
            said = {"speaker": turn.speaker, "text": turn.text, "pieces": pieces}
            edits.add_take(conversation, StoredTake(turn=turn.id, made=0, **said, **sound))


@pytest.fixture
def copy(desk, voices):
    """Three spoken lines, and then a recording."""
    desk.script(SCRIPT)
    desk.cast(1, "John")
    give_takes(desk)
    desk.record(1, voices["John"], "<b>Hi</b> --> {\\an8} & bye")
    return desk


def origins(old, new):
    """For each line of the new script, the number of the old line whose turn it has."""
    conversation = Conversation.blank()
    ScriptEdit(conversation, read_script("\n".join(old)).cues).apply(conversation)
    numbers = {turn: number for number, turn in enumerate(conversation.order)}
    ScriptEdit(conversation, read_script("\n".join(new)).cues).apply(conversation)
    return [numbers.get(turn) for turn in conversation.order]


def test_an_edited_script_keeps_the_takes_of_unchanged_lines(copy):
    before, script = copy.now.in_order(), as_script(copy.now)
    assert script.startswith(SCRIPT)
    copy.script("Cy: Hi.\n" + script.replace("Come in", "Go away").replace("Bob", "BOB"))
    after = copy.now.in_order()
    assert [turn in before for turn in after] == [False, True, True, True, True, False, True]
    speakers = [(s.name, s.voice and s.voice.name) for s in copy.now.speakers]
    assert speakers == [("Ann", None), ("Bob", "John"), ("Cy", None)]


def test_a_corrected_line_and_a_renamed_speaker_keep_their_takes(copy):
    before, script = copy.now, as_script(copy.now)
    copy.script(script.replace("& bye", "& bye now").replace("Ann:", "Amy:"))
    assert [t.chosen for t in copy.now.in_order()] == [t.chosen for t in before.in_order()]
    assert copy.chosen[-1].text.endswith("bye now")
    assert copy.need(before.order[0]) == ""


def test_a_script_does_not_delete_turns_that_its_writer_never_saw(copy):
    script = as_script(copy.now)
    copy.add_line("From another tab.")
    with pytest.raises(CsmError, match="conversation has changed"):
        edit_script(copy.studio.library, copy.opened, script + "Ann: Bye.", script)


def test_a_long_transcript_and_paragraphs_survive_the_script(copy):
    first, *_, recorded = copy.now.in_order()
    copy.edit(edits.set_text, recorded.id, "many words " * 2000)
    with pytest.raises(CsmError, match="5,000 characters"):
        copy.edit(edits.set_text, first.id, "many words " * 2000)
    copy.edit(edits.set_text, first.id, "Dear Bob\r\n\r\nThanks")
    before = copy.now
    copy.script(as_script(before))
    assert copy.now == before
    assert spoken_form(before.turns[first.id].text) == "Dear Bob. Thanks"


@pytest.mark.parametrize("name", ["Dr. A. B. Lee, the 3rd (old)", "Title", "a: b", "Note"])
def test_any_conversation_survives_its_own_script(copy, name):
    copy.edit(speakers.rename_speaker, copy.speaker(0), name)
    first = copy.now.in_order()[0]
    copy.edit(edits.set_text, first.id, "(Well) good [very] morning , *sighs*.")
    before = copy.now
    copy.script(as_script(before) + f"{name}: Bye.")
    assert copy.now.in_order()[:-1] == before.in_order()
    assert (copy.now.speakers, copy.turn_speakers[-1]) == (before.speakers, 0)


YES, WHY, NO = "Ann: Yes.", "Bob: Why is that?", "Bob: I would rather not."
FIVE = [f"Ann: {text}" for text in ("One more.", "So it goes.", "Right.", "Who knows?", "Fine.")]


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ([YES, WHY, YES], ["Ann: Certainly.", WHY, YES], [0, 1, 2]),
        ([YES, WHY, YES], [WHY, YES], [1, 2]),
        ([YES, WHY, YES], [NO, YES, WHY, YES], [None, 0, 1, 2]),
        ([WHY, YES, NO, YES], [YES, WHY, YES, NO, YES], [None, 0, 1, 2, 3]),
        ([WHY, YES, YES], [WHY, "Ann: No.", YES], [0, 1, 2]),
        ([YES, *FIVE[:4], NO, WHY], [YES, "Bob: I would much rather not.", WHY], [0, 5, 6]),
        ([YES, NO, YES], [YES, "Bob: Count me out!", YES], [0, 1, 2]),
        ([NO, *FIVE], [*FIVE, NO], [1, 2, 3, 4, 5, 0]),
        ([NO, *FIVE], [*FIVE, "Bob: I would rather not!"], [1, 2, 3, 4, 5, 0]),
    ],
    ids=range(9),
)
def test_a_line_keeps_its_turn(old, new, kept):
    assert origins(old, new) == kept


def test_an_id_finds_its_turn_unless_it_only_counts_rows():
    old = ["{a} Ann: Yes.", "{b} Ann: Yes.", "{c} Bob: No."]
    assert origins(old, ["{c} Bob: Quite other words.", "{b} Ann: Yes."]) == [2, 1]
    assert origins(["{1} Ann: Yes.", "{2} Bob: No."], ["{1} Bob: No."]) == [1]


repeated = st.sampled_from([YES, "Bob: Yes.", "Ann: No."])
actions = st.sampled_from(["keep", "keep", "delete", "correct", "reword", "add"])


@settings(max_examples=300)
@given(st.lists(st.tuples(repeated, actions, repeated), min_size=1, max_size=12))
def test_random_edits_of_lines_that_repeat(lines):
    """Each stands after a line of its own, so that it is always clear which one was touched."""
    old, new, untouched, changed = [], [], {}, {}
    for number, (line, action, added) in enumerate(lines):
        for text in (f"Cy: Scene {number}, take {number}.", line):
            old.append(text)
            if text == line and action == "add" and added != line:
                new.append(added)
            if text != line or action in ("keep", "add"):
                untouched[len(new)] = len(old) - 1
                new.append(text)
            elif action != "delete":
                changed[len(new)] = len(old) - 1
                new.append(
                    f"{line} Indeed." if action == "correct" else f"{line[:5]}Something else."
                )
    found = origins([*old, "Ann: The end.", "Bob: It is."], [*new, "Ann: The end.", "Bob: It is."])
    assert {place: found[place] for place in untouched} == untouched
    if all(action != "add" for _, action, _ in lines):  # an added line can be the old one, moved
        assert {place: found[place] for place in changed} == changed


@settings(max_examples=300)
@given(st.lists(repeated, min_size=1, max_size=14), st.data())
def test_no_take_goes_to_other_words_while_its_own_are_there(old, data):
    new = data.draw(st.permutations(old + data.draw(st.lists(repeated, max_size=3))))
    found = origins(old, new)
    assert sorted(place for place in found if place is not None) == [*range(len(old))]
    assert all(place is None or old[place] == line for place, line in zip(found, new, strict=True))


@settings(max_examples=300)
@given(st.lists(repeated, min_size=1, max_size=8), st.lists(repeated, min_size=1, max_size=4))
def test_adding_or_cutting_an_ending_moves_no_take(start, ending):
    assume((start + ending)[len(ending) :] != start)  # which might as well be a new opening
    assert origins(start, start + ending) == [*range(len(start)), *[None] * len(ending)]
    assert origins(start + ending, start) == [*range(len(start))]


def test_a_speaker_who_was_cast_by_name_follows_a_new_name(desk):
    desk.script("Linda: Good morning.\nJohn: Hello.")
    give_takes(desk)
    desk.script("Cori: Good morning.\nBob: Hello.")
    assert [speaker.voice.name for speaker in desk.now.speakers] == ["Cori", "John"]


def test_a_recording_is_not_cut_or_lengthened_without_the_question(desk, voices):
    desk.edit(speakers.rename_speaker, desk.speaker(0), "Ann")
    desk.record(0, voices["John"], "Good morning my friend. How are you today?")
    for words in ("Good morning my friend.", "Good night my dog. Where are you today?"):
        with pytest.raises(ConflictError):
            desk.script(f"Ann: {words}")
    desk.script(corrected := "Ann: Good evening, my friend! How are you today?")
    desk.script(f"{corrected}\nBob: Yes.")
    with pytest.raises(ConflictError, match="removes 1 recording"):
        desk.script("Bob: Yes.")
    desk.script("Bob: Yes.", "remove")
    assert len(desk.now.order) == 1


def test_an_unrelated_script_is_cast_by_name_over_a_spoken_one(desk):
    desk.script("Ann: Good morning.\nBob: Hello.")
    give_takes(desk)
    desk.script("John: Where is the train?\nLinda: It left at six.")
    assert [speaker.voice.name for speaker in desk.now.speakers] == ["John", "Linda"]


@pytest.mark.parametrize("words", ["Good morning.", "Entirely different words."])
def test_a_rename_keeps_the_voice(desk, words):
    desk.cast(0, "Linda"), desk.cast(1, "John")
    desk.script("Speaker 2: Good morning.\nSpeaker 1: Hello.")
    desk.script(f"Tom: {words}\nMary: {words}")
    assert [(s.name, s.voice.name) for s in desk.now.speakers] == [
        ("Mary", "Linda"),
        ("Tom", "John"),
    ]


def test_a_speaker_named_as_a_voice_has_it_unless_they_have_a_sound_already(desk):
    desk.script("john: Hi.\nAnn: Hello.")
    give_takes(desk)
    desk.script("john: Hi.\nCori: Hello.\nLinda: Good day.")
    assert [s.voice and s.voice.name for s in desk.now.speakers] == ["John", None, "Linda"]


@pytest.mark.parametrize("rewording", ["correct", "respeak"])
def test_the_person_chooses_what_other_words_on_a_recording_mean(copy, rewording):
    before, script = copy.now, SCRIPT + "Ann: Quite another remark."
    with pytest.raises(ConflictError, match=r"A recording now has other words \(Ann: Quite"):
        copy.script(script)
    assert copy.now == before
    copy.script(script, rewording)
    turn = copy.now.in_order()[-1]
    assert (turn.id, turn.speaker) == (before.order[-1], copy.speaker(0))
    assert (copy.texts[-1], copy.now.takes.keys()) == ("Quite another remark.", before.takes.keys())
    (recorded,) = copy.now.takes_of(turn.id)
    assert (recorded == before.takes[recorded.id]) == (rewording == "respeak")
    assert copy.need(turn.id) == {"correct": "", "respeak": "unspoken"}[rewording]


def test_other_edits_go_on_while_a_script_is_matched(copy, monkeypatch):
    matching, go_on, align = threading.Event(), threading.Event(), scripts.align
    monkeypatch.setattr(
        scripts, "align", lambda *two: (matching.set(), go_on.wait(60), align(*two))[2]
    )
    with ThreadPoolExecutor() as pool:
        applied = pool.submit(copy.script, as_script(copy.now) + "Ann: Bye.")
        assert matching.wait(60)
        copy.edit(edits.rename, "Meanwhile")
        go_on.set()
        applied.result()
    assert (copy.now.details.title, copy.now.in_order()[-1].text) == ("Meanwhile", "Bye.")
