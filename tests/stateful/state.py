"""A conversation as a person sees it, and what must hold of it, judged from the routes alone."""

import re

TYPED = re.compile(r"\bzu[a-z]+")  # the test types no such word twice
TURN_FIELDS = ("kind", "speaker", "spoken", "note", "seconds", "in_context", "in_export", "speed")


class State:
    def __init__(self, tab):
        self.view = tab.view
        self.order = list(tab.order)
        self.speakers = {speaker["id"]: speaker for speaker in tab.speakers}
        self.turns = {turn_id: _turn(view) for turn_id, view in tab.turns.items()}
        self.takes = {
            one["take"]["id"]: one["take"] for view in tab.turns.values() for one in view["takes"]
        }
        #: All that a step can change but the order, under a key for each thing.
        self.things = {"title": tab.title, **self.speakers, **self.turns}

    def check(self):
        names = [speaker["name"].casefold() for speaker in self.speakers.values()]
        assert all(names)
        assert len(set(names)) == len(names) > 0
        assert sorted(self.order) == sorted(self.turns)
        for turn_id, turn in self.turns.items():
            assert turn["kind"] != "speech" or turn["speaker"] in self.speakers
            assert turn["chosen"] is None or turn["chosen"] in turn["takes"]
            assert turn["text"] or not (turn["chosen"] and self.takes[turn["chosen"]]["generation"])
            assert all(self.takes[take]["turn"] == turn_id for take in turn["takes"])

    def typed_words(self):
        texts = [self.things["title"], *(turn["text"] for turn in self.turns.values())]
        texts += [speaker["name"] for speaker in self.speakers.values()]
        return set(TYPED.findall(" ".join(texts)))

    def recordings(self, flag=None):
        """List the chosen takes that are recorded: all, or those of the turns with a flag set."""
        turns = [turn for turn in self.turns.values() if turn["chosen"] and turn.get(flag, True)]
        takes = [self.takes[turn["chosen"]] for turn in turns]
        return [take for take in takes if not take["generation"]]

    def differences(self, other):
        keys = self.things.keys() | other.things.keys()
        return {key for key in keys if self.things.get(key) != other.things.get(key)}

    def check_is_as_in(self, earlier, key):
        """Check that a thing is as it was, but for work that has since landed as no step."""
        now, then = self.things.get(key), earlier.things.get(key)
        if key in self.turns and then:
            now = self._without_what_landed(now, then)
        assert now == then

    def _without_what_landed(self, turn, then):
        turn = turn | {"takes": dict(turn["takes"])}
        for take_id in list(turn["takes"]):
            take = self.takes[take_id]
            is_first = take["generation"] and not then["takes"]
            if take_id not in then["takes"] and (is_first or take.get("retake_of")):
                del turn["takes"][take_id]
            elif then["takes"].get(take_id, {}).get("text") == "" and not TYPED.search(
                take["text"]
            ):
                turn["takes"][take_id] = turn["takes"][take_id] | {"text": ""}  # it is Whisper's
                if turn["chosen"] == take_id and not then["text"]:
                    turn["text"] = ""
        # The checks choose among a take and its retakes.
        if turn["chosen"] and (
            not then["takes"] or self._first_try(turn["chosen"]) == self._first_try(then["chosen"])
        ):
            turn["chosen"] = then["chosen"]
        return turn

    def _first_try(self, take_id):
        while parent := self.takes.get(take_id, {}).get("retake_of"):
            take_id = parent
        return take_id


def _turn(view):
    takes = {
        one["take"]["id"]: {name: one["take"].get(name) for name in ("text", "accepted", "speaker")}
        for one in view["takes"]
    }
    fields = {name: view["turn"][name] for name in (*TURN_FIELDS, "chosen", "recorded")}
    return fields | {"text": view["text"], "takes": takes}
