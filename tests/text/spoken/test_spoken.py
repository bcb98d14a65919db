import re
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csm_core import spoken_form
from csm_core.text.sentences import split_line
from csm_core.text.spoken.spoken_form import spoken_parts, with_pauses

LINES = Path(__file__).with_name("cases.txt").read_text("utf-8").splitlines()
CASES = [line.split(" => ") for line in LINES]
FRAGMENTS = sorted({part for typed, _ in CASES for part in re.findall(r"\w+|\W", typed)})
texts = st.text(max_size=20) | st.lists(st.sampled_from([*FRAGMENTS, *" " * 60])).map("".join)


@pytest.mark.parametrize(("typed", "spoken"), CASES)
def test_the_table(typed, spoken):
    assert spoken_form(typed) == spoken
    assert spoken_form(spoken) == spoken


def test_lists_and_paragraphs_get_their_pauses():
    assert (
        spoken_form("Buy\n\n- eggs\n- 2 pears\nand go\nhome") == "Buy. eggs. two pears. and go home"
    )


def test_an_answer_that_is_pasted_from_a_terminal():
    pasted = "Thinking...\nHm.\n...done thinking.\n\nThe plan:\n1. Run it\n2. Rest"
    assert spoken_form(pasted) == "The plan. one. Run it. two. Rest"


def test_tildes_divide_scenes_unless_they_name_a_language():
    assert (
        spoken_form("It ends.\n~~~\nNext day.\n~~~py\nx = 1\n~~~\nGo.") == "It ends. Next day. Go."
    )


def test_a_word_that_a_line_break_has_cut():
    assert spoken_form("nega-\ntive") == "negative"


@pytest.mark.parametrize(
    ("typed", "parts"),
    [
        ("[pause] 1 [beat][pause 2s] (laughs) 2", "[pause 1s] one [pause 3s] two"),
        ('A <break time="250ms" /> b<break strength="strong"/>', "A [pause 0.25s] b [pause 1s]"),
        ("Hm.\nNo.</think>Say it. [PAUSE 1.5x] <think>Then", "Say it. [pause 1.5x]"),
    ],
)
def test_pauses_are_kept_apart_from_the_words(typed, parts):
    assert with_pauses(spoken_parts(typed, {})) == parts == with_pauses(spoken_parts(parts, {}))


@settings(max_examples=600)
@given(texts)
def test_any_text_becomes_letters_and_then_stays(text):
    spoken = spoken_form(text)
    assert not re.search(r"[\d;*\"\u2019$%]", spoken)
    assert spoken_form(spoken) == spoken


@pytest.mark.parametrize("unit", ["Dr. Lee paid $3.50 on 4 March, at 9:45. ", "1,", "9", "a."])
def test_the_work_is_linear_in_the_length(unit):
    def calls(text):
        counted = []
        sys.setprofile(lambda *_: counted.append(1))
        spoken_form(text)
        sys.setprofile(None)
        return len(counted)

    spoken_form(unit * 1000)
    assert calls(unit * 1000) <= 10.5 * calls(unit * 100)


def test_a_users_pronunciations_come_first():
    mine = {"SQL": "sequel", "Dr. Who": "the Doctor", "c++": "see plus plus", "o'neil": "oh kneel"}
    typed = "sql, MySQL, Dr.  Who, C++ 11 and O\u2019Neil"
    assert (
        spoken_form(typed, mine) == "sequel, MySQL, the Doctor, see plus plus eleven and oh kneel"
    )


def test_a_line_is_split_at_sentences_then_clauses_then_words():
    line = "Yes. No. This one is longer, so it is split at its comma. " + "word " * 9 + "end."
    assert split_line(line, lambda text: len(text) <= 30) == [
        "Yes. No.",
        "This one is longer,",
        "so it is split at its comma.",
        "word word word word word word",
        "word word word end.",
    ]


@given(texts, st.integers(1, 40))
def test_splitting_loses_nothing(text, size):
    spoken = spoken_form(text)
    pieces = split_line(spoken, lambda piece: len(piece) <= size)
    assert "".join(pieces).replace(" ", "") == spoken.replace(" ", "")
    assert max(map(len, pieces)) <= size
