"""Who has the floor, with no audio and no clock."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csm_core.studio.talk import turn_taking as rules
from csm_core.studio.talk.turn_taking import Action, TurnTaking


def steps(taking, is_speech, count):
    return [action for _ in range(count) for action in taking.step(is_speech)]


def say(taking, words, length=20):
    """Up to the first pause, with its transcript."""
    done = steps(taking, True, length) + steps(taking, False, rules.PAUSE_STEPS)
    return done + taking.words(taking.mark, words)


@pytest.mark.parametrize(
    ("words", "patience"),
    [
        ("How are you?", rules.FINISHED_STEPS),
        ("I went home.", rules.FINISHED_STEPS),
        ("What is it for?", rules.FINISHED_STEPS),
        ("I think so.", rules.FINISHED_STEPS),
        ("Yes, it is.", rules.FINISHED_STEPS),
        ("Huh?", rules.FINISHED_STEPS),
        ("Mm hmm " * 99 + "m" * 99 + " no.", rules.FINISHED_STEPS),
        ("My name is.", rules.UNFINISHED_STEPS),
        ("I went to the.", rules.UNFINISHED_STEPS),
        ("I went home, and", rules.UNFINISHED_STEPS),
        ("Well, I think...", rules.UNFINISHED_STEPS),
        ("It was nice,", rules.UNFINISHED_STEPS),
        ("My name is, um.", rules.UNFINISHED_STEPS),
    ],
)
def test_the_words_say_how_long_a_pause_ends_the_turn(words, patience):
    taking = TurnTaking()
    before = say(taking, words) + steps(taking, False, patience - rules.PAUSE_STEPS - 1)
    assert before == [Action.OPEN, Action.TRANSCRIBE, Action.PREPARE]
    assert taking.step(False) == [Action.KEEP, Action.ANSWER]


def test_going_on_discards_the_speculative_answer_and_a_late_transcript_ends_nothing():
    taking = TurnTaking()
    say(taking, "I went home.")
    old = taking.mark
    assert steps(taking, True, 9) + steps(taking, False, 99) == [Action.DISCARD, Action.TRANSCRIBE]
    assert taking.words(old, "I went home.") == []
    assert taking.words(taking.mark, "I went home and slept.") == [Action.KEEP, Action.ANSWER]


@pytest.mark.parametrize("heard", ["", "Ahem.", "*cough*", "Mm-hmm.", "Uh-huh.", "Yeah."])
def test_a_cough_or_a_murmur_only_pauses_the_answer(heard):
    (taking := TurnTaking()).typed()
    done = say(taking, heard) + steps(taking, False, rules.FINISHED_STEPS)
    assert done == [Action.HOLD, Action.OPEN, Action.TRANSCRIBE, Action.DROP, Action.RESUME]


def test_the_same_murmur_is_an_answer_to_a_question_and_words_interrupt():
    taking = TurnTaking()
    assert (say(taking, "Yeah.") + steps(taking, False, 30))[-2:] == [Action.KEEP, Action.ANSWER]
    assert steps(taking, True, rules.ONSET_STEPS) == [Action.HOLD, Action.OPEN]
    assert say(taking, "No, wait.") == [Action.TRANSCRIBE, Action.CUT, Action.PREPARE]


@pytest.mark.parametrize("is_keyed", [True, False])
def test_a_murmur_is_a_reply_by_the_key_or_at_the_answers_end(is_keyed):
    (taking := TurnTaking()).typed()
    taking.key(is_keyed)
    steps(taking, True, 20), steps(taking, False, rules.PAUSE_STEPS)
    assert taking.words(taking.mark, "Yeah.", not is_keyed) == [Action.CUT, Action.PREPARE]


def test_a_held_key_keeps_the_floor_and_its_release_gives_it_up():
    taking = TurnTaking()
    done = taking.key(True) + say(taking, "I went to the") + steps(taking, False, 200)
    assert Action.KEEP not in done
    assert taking.key(False) == [Action.KEEP, Action.ANSWER]


def test_a_monologue_is_several_turns_and_one_answer():
    taking, done = TurnTaking(), []
    for _ in range(30):
        done += say(taking, "And so it went on.", 60)
    done += steps(taking, False, rules.UNFINISHED_STEPS)
    assert (done.count(Action.KEEP), done.count(Action.ANSWER), done[-1]) == (4, 1, Action.ANSWER)


EVENTS = st.one_of(
    st.tuples(st.just("steps"), st.booleans(), st.sampled_from([1, 2, 3, 5, 20, 70, 600])),
    st.tuples(
        st.just("words"), st.integers(0, 2), st.sampled_from(["", "Hi.", "So", "Yeah", None])
    ),
    st.tuples(st.just("key"), st.booleans()),
    st.sampled_from([("typed",), ("hush",), ("answer_ended",)]),
)


class World:
    """Holds each action against what it acts on, as the session has it."""

    def __init__(self):
        self.taking, self.asked = TurnTaking(), []
        self.is_open, self.answer, self.length = False, "none", 0

    def do(self, actions):
        answers = {
            Action.PREPARE: (["none"], "speculative"),
            Action.DISCARD: (["speculative"], "none"),
            Action.ANSWER: (["none", "speculative"], "live"),
            Action.HOLD: (["live"], "held"),
            Action.RESUME: (["held"], "live"),
            Action.CUT: (["live", "held"], "none"),
        }
        for action in actions:
            if action in answers:
                assert self.answer in answers[action][0]
                self.answer = answers[action][1]
            if action in (Action.OPEN, Action.KEEP, Action.DROP):
                assert self.is_open == (action is not Action.OPEN)
                self.is_open, self.length = not self.is_open, 0
            if action in (Action.TRANSCRIBE, Action.PREPARE):
                assert self.is_open
            self.asked += [self.taking.mark] * (action is Action.TRANSCRIBE)
        assert (self.answer, self.is_open) == (self.taking.answer, bool(self.taking.utterance))
        # It never talks over the person, and nothing waits on a person who isn't talking.
        assert self.answer in (
            ("none", "speculative", "held") if self.is_open else ("none", "live")
        )
        assert self.length <= rules.MAX_UTTERANCE_STEPS

    def happen(self, kind, *given):
        if kind == "steps":
            for _ in range(given[1]):
                self.length += self.is_open
                self.do(self.taking.step(given[0]))
        elif kind == "words":
            if self.asked:
                self.do(self.taking.words(self.asked.pop(given[0] % len(self.asked)), given[1]))
        elif kind == "answer_ended":
            self.taking.answer_ended()
            self.answer = "speculative" if self.answer == "speculative" else "none"
        else:
            self.do(getattr(self.taking, kind)(*given))


@settings(max_examples=600)
@given(st.lists(EVENTS, max_size=40), st.booleans())
def test_whatever_happens_every_action_fits_and_silence_settles_it(events, closes):
    world = World()
    for event in events:
        world.happen(*event)
    if closes:
        world.do(world.taking.close())
        assert (world.is_open, world.answer) == (False, "none")
        return
    world.happen("key", False)
    for _ in range(2):
        world.happen("steps", False, rules.UNFINISHED_STEPS)
        while world.asked:
            world.happen("words", 0, "Hi.")
    assert not world.is_open
