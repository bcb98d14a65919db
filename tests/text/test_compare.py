import pytest

from csm_core.studio.speech.checks import judge
from csm_core.text.compare import compare


@pytest.mark.parametrize(
    ("spoken", "heard"),
    [
        ("It costs three dollars and fifty cents.", "It costs $3.50."),
        ("They went to their two houses.", "They went too there to houses"),
        ("Ask Katherine Smythe, OK?", "Ask Catherine Smith, okay?"),
        ("The check-up is at nine A M.", "The checkup is at 9 a.m."),
        ("I am sure it is not.", "I'm sure it isn't."),
        ("It was one hundred five.", "It was a hundred and five."),
        ("The café is in Llandudno.", "The cafe is in land did know."),
        ("He left Krakow.", "He left crack out."),
        ("They're here.", "They are here."),
        ("At seven thirty.", "At 730."),
        ("Hmm, well, um, I think so.", "Well, I think so."),
    ],
)
def test_another_spelling_is_no_fault(spoken, heard):
    assert judge(spoken, 2.5, "end", heard).faults == 0


def test_missing_repeated_and_other_words_are_found():
    line = "We walked to the old house together."
    assert compare(line, "We walked to the house together").missing == [4]
    assert compare(line, "We walked to").missing == [3, 4, 5, 6]
    assert compare(line, "We walked to the old the old house together").extra == ["the", "old"]
    check = judge(line, 2.5, "end", "Please bring some more coffee now everyone")
    assert check.faults >= 4
    assert judge(line, 2.5, "end", "").flagged == tuple(range(7))


@pytest.mark.parametrize(
    ("spoken", "heard", "flagged"),
    [
        ("Yes.", "No.", (0,)),
        ("Good morning.", "Thank you.", (0, 1)),
        ("I can't come on Monday.", "I can come on Monday.", (1,)),
        ("It is fifteen dollars.", "It is $90.", (2,)),
    ],
)
def test_one_word_that_changes_the_meaning_is_a_fault(spoken, heard, flagged):
    assert judge(spoken, 1.5, "end", heard).flagged == flagged


def test_what_needs_no_listening():
    assert judge("Hello there.", 1.0, "end", None) is None
    assert "doesn't fit" in judge("Hello there.", 9.0, "end", None).problems[0]
    assert "doesn't fit" in judge("Hello there, my friend.", 0.2, "end", None).problems[0]
    assert "cut off" in judge("Hello there.", 1.0, "limit", None).problems[0]
