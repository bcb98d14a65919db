"""Text that is still being written, cut where it can be spoken."""

import pytest

from csm_core.text.clauses import MAX_PIECE_CHARACTERS, ClauseSplitter


def cut(text, size):
    clauses = ClauseSplitter()
    found = [c for at in range(0, len(text), size) for c in clauses.push(text[at : at + size])]
    return found + clauses.finish()


@pytest.mark.parametrize("size", [1, 3, 999])
@pytest.mark.parametrize(
    "pieces",
    [
        ["Well, that is nice,", "I think, really.", "And you?"],
        ["Ask Dr. Lee about the $3.50 fee.", "She knows."],
        ["It was on May 5, 1999.", "Yes!"],
        ["[She laughs. Then stops.] Fine.", "Go on."],
        ["*Sighs. Deeply.* Fine.", "Go on."],
        ["Stir in 1 tbsp. of oil.", "Then wait."],
        ["It costs 1,000 dollars.", "“Really?”", "Yes."],
    ],
)
def test_a_piece_ends_where_its_reading_is_settled(pieces, size):
    assert cut(" ".join(pieces), size) == pieces


@pytest.mark.parametrize("size", [1, 4, 999])
def test_thinking_is_never_a_piece(size):
    assert cut("<think>\nThey greet me. So I will, too.\n</think>\n\nHello! Hi.", size) == [
        "Hello!",
        "Hi.",
    ]
    assert cut("<think>It never ends. Ever. ", size) == []


@pytest.mark.parametrize("size", [1, 4, 999])
@pytest.mark.parametrize(
    "hidden",
    [
        "They say hello.\n</think>\n",
        "[THINK]They greet me. So I will, too.[/THINK]",
        '<details type="reasoning" done="true">\n<summary>Thought</summary>\nHm. So.\n</details>\n',
        "<|channel|>analysis<|message|>They greet me. So.<|end|>",
        '<tool_call>{"name": "rain"}</tool_call>\n<tool_result>rain=3. Wet.</tool_result>',
        "```python\n" + "print(1)  # One. Two.\n" * 40 + "```\n",
    ],
)
def test_no_kind_of_thinking_or_code_is_a_piece(hidden, size):
    assert cut(f"{hidden}Good morning. Hi.", size) == ["Good morning.", "Hi."]


def test_words_without_an_end_are_cut_anyway():
    pieces = cut("(and on " * 200, 7)
    assert " ".join(pieces) == ("(and on " * 200).strip()
    assert max(map(len, pieces)) < MAX_PIECE_CHARACTERS + 10
