"""Everything that a person can do to a conversation. A new kind of edit or job belongs here.

Each action takes the `Play` and a tab, picks its targets from what that tab last saw, and returns
the route's response, or None if it has nothing to act on.
"""

from dataclasses import dataclass
from types import SimpleNamespace

from csm_core.errors import CsmError
from csm_core.studio.conversation.scripts import ReadAs, as_script
from csm_core.studio.scripts.editing import edit_script
from csm_core.studio.store.opened import OpenConversation
from csm_core.text.script.speakers import SpeakerCorrections
from tests.stateful import tones


@dataclass(frozen=True)
class Action:
    act: object
    weight: float
    removes_words: bool  # the person means it to
    adds_sound: bool  # to the turns, the export or the context, and the person means it to


ACTIONS = []


def action(weight, removes_words=False, adds_sound=False):
    def register(act):
        ACTIONS.append(Action(act, weight, removes_words, adds_sound))
        return act

    return register


def answered(play, ask, parameter):
    """Ask, and if the studio asks back, mostly give one of the answers that it offers."""
    response = ask()
    if response.status_code == 409 and play.random.random() < 0.8:
        answer = play.random.choice(list(response.json()["error"]["choices"].values()))
        return ask(**{parameter: answer})
    return response


def save(play, tab, field, target, value, was):
    typed = {"target": target, "value": value, "was": was}
    return tab.send("PUT", f"/fields/{field}", typed)


@action(5, adds_sound=True)
def record(play, tab):
    phrases = [play.new_tones() for _ in range(play.random.choice([1, 2, 2, 3]))]
    if not all(phrases):
        return None
    transcript = play.new_word() if play.random.random() < 0.1 else None
    query = {"name": "talk.wav", "speaker": play.speaker(tab), "transcript": transcript}
    return tab.send("POST", "/recordings", content=tones.recording_of(phrases), **query)


@action(5)
def type_a_line(play, tab):
    text = play.random.choice([f"{play.new_word()} {play.new_word()}"] * 6 + ["[pause 2s]"])
    speaker = play.random.choice([None, play.speaker(tab)])
    return tab.send("POST", "/lines", {"text": text, "speaker": speaker})


@action(9)
def change_a_word(play, tab):
    view = play.turn(tab, kinds=("speech", "direction"))
    if not view:
        return None
    words = view["text"].split() or [""]
    at = play.random.randrange(len(words))
    play.may_lose(words[at])
    words[at] = play.new_word()
    response = save(play, tab, "text", view["turn"]["id"], " ".join(words), view["text"])
    if response.is_success:
        assert words[at] in tab.turns[view["turn"]["id"]]["text"]
    return response


@action(1)
def rename(play, tab):
    play.may_lose(tab.title)
    return save(play, tab, "title", None, play.new_word(), tab.title)


@action(2)
def rename_a_speaker(play, tab):
    speaker = play.random.choice(tab.speakers)
    play.may_lose(speaker["name"])
    name = play.random.choice([play.new_word(), "Speaker 3"])
    return save(play, tab, "name", speaker["id"], name, speaker["name"])


@action(2)
def set_a_field_of_a_turn(play, tab):
    view = play.turn(tab)
    if not view:
        return None
    turn = view["turn"]
    if turn["kind"] == "pause":
        return save(play, tab, "pause", turn["id"], "3", f"{turn['seconds']:g}")
    if play.random.random() < 0.7:
        speed = play.random.choice(["1", "0.8"])
        return save(play, tab, "speed", turn["id"], speed, f"{turn['speed']:g}")
    return save(play, tab, "spoken", turn["id"], "in other words", turn["spoken"])


@action(2)
def insert_a_blank(play, tab):
    view = play.turn(tab)
    kind = play.random.choice(["speech", "direction", "pause"])
    below = play.random.random() < 0.5
    return view and tab.send(
        "POST", "/turns", {"beside": view["turn"]["id"], "below": below, "kind": kind}
    )


@action(5, removes_words=True)
def delete(play, tab):
    return tab.send("POST", "/turns/delete", {"turns": play.some_turns(tab)})


@action(3)
def move(play, tab):
    view = play.turn(tab)
    by = play.random.choice([-2, -1, 1, 5])
    return view and tab.send("POST", f"/turns/{view['turn']['id']}/move", {"by": by})


@action(3)
def give(play, tab):
    gift = {"turns": play.some_turns(tab), "speaker": play.speaker(tab)}
    return tab.send("POST", "/turns/give", gift)


def include(play, tab, included):
    where = play.random.choice(["context", "export"])
    asked = {"turns": play.some_turns(tab), "where": where, "included": included}
    return tab.send("POST", "/turns/include", asked)


@action(2)
def leave_out(play, tab):
    return include(play, tab, False)


@action(1, adds_sound=True)
def put_back(play, tab):
    return include(play, tab, True)


@action(5)
def split(play, tab):
    view = play.turn(tab, kinds=("speech",))
    word = play.random.choice([1, 1, 2])
    return view and tab.send("POST", f"/turns/{view['turn']['id']}/split", word=word)


@action(5)
def join(play, tab):
    view = play.turn(tab, kinds=("speech",))
    return view and tab.send("POST", f"/turns/{view['turn']['id']}/join")


@action(3, removes_words=True)
def trim(play, tab):
    take = play.recording(tab)
    start, stop = play.random.choice([(0.3, 99), (0, 0.55)])
    return take and tab.send("POST", f"/takes/{take}/trim", start=start, stop=stop)


@action(3)
def split_anew(play, tab):
    take, people = play.recording(tab), play.random.choice([None, 1, 2])

    def ask(corrections=None):
        if corrections:  # the person has been told that these go
            play.agree_to_lose(" ".join(take["text"] for take in play.state.recordings()))
        return tab.send("POST", f"/takes/{take}/people", people=people, corrections=corrections)

    return take and answered(play, ask, "corrections")


@action(2)
def keep_whole(play, tab):
    take = play.recording(tab)
    return take and tab.send("POST", f"/takes/{take}/whole")


@action(1)
def transcribe(play, tab):
    take = play.recording(tab)
    return take and tab.send("POST", f"/takes/{take}/transcribe")


@action(1)
def discard_leftovers(play, tab):
    return tab.send("DELETE", "/leftovers")


@action(4, removes_words=True, adds_sound=True)
def choose_a_take(play, tab):
    take = play.take(tab)
    return take and tab.send("POST", f"/takes/{take}/choose")


@action(1)
def accept_a_take(play, tab):
    take = play.take(tab)
    return take and tab.send("POST", f"/takes/{take}/accept")


@action(6)
def speak_again(play, tab):
    view = play.turn(tab, kinds=("speech",))
    how = play.random.choice([{}, {}, {"takes": 3}, {"word": 1}, {"word": 2}])

    def ask(meaning=None):
        return tab.send("POST", f"/turns/{view['turn']['id']}/again", meaning=meaning, **how)

    return view and answered(play, ask, "meaning")


@action(2)
def reproduce_compare_or_redo_from(play, tab):
    view = play.turn(tab, kinds=("speech",))
    if not view:
        return None
    route = play.random.choice(["again", "compare", "redo"])
    like = view["turn"]["chosen"] if route == "again" else None
    return tab.send("POST", f"/turns/{view['turn']['id']}/{route}", like=like)


@action(2)
def render_or_stop(play, tab):
    return tab.send(*play.random.choice([("POST", "/render")] * 3 + [("DELETE", "/queue")]))


@action(1)
def add_a_speaker(play, tab):
    return tab.send("POST", "/speakers")


@action(2, removes_words=True)
def remove_a_speaker(play, tab):
    """Mostly choose one who has no turn, as any other is refused."""
    needed = {view["turn"]["speaker"] for view in tab.turns.values()}
    spare = [speaker["id"] for speaker in tab.speakers if speaker["id"] not in needed]
    speaker = play.random.choice([*spare, *spare, *spare, play.speaker(tab)])
    return tab.send("DELETE", f"/speakers/{speaker}")


@action(2, removes_words=True)
def merge_speakers(play, tab):
    return tab.send("POST", f"/speakers/{play.speaker(tab)}/merge", {"into": play.speaker(tab)})


@action(1)
def choose_a_voice(play, tab):
    view = play.turn(tab)
    casting = play.random.choice([{}, {"voice": "own:2"}, {"turn": view and view["turn"]["id"]}])
    return tab.send("PUT", f"/speakers/{play.speaker(tab)}/voice", casting)


@action(1)
def cancel_a_job(play, _tab):
    client = play.world.client
    jobs = client.get("/studio/jobs").json()
    if not jobs:
        return None
    job = play.random.choice(jobs)
    response = client.delete(f"/studio/jobs/{job['id']}")
    assert job["kind"] == "speech" or job["id"] not in client.get("/studio/jobs").text
    return response


@action(2, removes_words=True)
def apply_a_script(play, tab):
    """The Script tab is a Gradio event, so this calls what that calls."""
    opened = OpenConversation(play.world.workspace, play.id, tab.page)
    was = as_script(opened.read())
    lines = was.splitlines()
    moved = lines.pop(play.random.randrange(len(lines))) if lines else "Ann: Hello."
    name = play.random.choice([moved.partition(":")[0] if ":" in moved else "Ann", "Cy"])
    line = play.random.choice([moved, f"{name}: {play.new_word()}"])
    lines.insert(play.random.randrange(len(lines) + 1), line)
    answer = play.random.choice([None, "correct", "respeak"])
    script, library = "\n".join(lines), play.world.studio.library
    try:
        edit_script(library, opened, script, was, answer, read_as=ReadAs("named"))
    except CsmError:
        return SimpleNamespace(status_code=400)
    return SimpleNamespace(status_code=200)


@action(1, removes_words=True)
def correct_a_scripts_speakers(play, tab):
    """Apply the conversation's own script with one of the corrections that its preview offers."""
    opened = OpenConversation(play.world.workspace, play.id, tab.page)
    was = as_script(opened.read())
    name, other = (play.random.choice(tab.speakers)["name"] for _ in range(2))
    correction = play.random.choice(
        [{"merge": {name: other}}, {"leave_out": [name]}, {"no_speaker": [name]}]
    )
    read_as = ReadAs(corrections=SpeakerCorrections(**correction))
    answer = play.random.choice([None, "correct", "respeak"])
    try:
        edit_script(play.world.studio.library, opened, was, was, answer, read_as=read_as)
    except CsmError:
        return SimpleNamespace(status_code=400)
    return SimpleNamespace(status_code=200)
