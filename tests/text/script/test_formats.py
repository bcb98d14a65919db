"""What is particular to each format, and what holds for them all."""

import io
import re
import sys
import zipfile
from datetime import datetime, time, timedelta

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from csm_core import CsmError
from csm_core.text.script.columns import parse_columns
from csm_core.text.script.files import text_from_bytes
from csm_core.text.script.reader import FORMATS, read_script
from csm_core.text.script.word import WORD
from csm_core.text.script.writer import write_script
from tests.text.script.test_expansion import parts_of
from tests.text.script.test_expansion import zipped as zipped_parts
from tests.text.script.test_script import SAME

WRAPPED = (
    "The kettle had been on for an hour, and nobody in the house had\n"
    "thought to look. Nora came down at last. She had one rule: never\n"
    "to hurry before breakfast.\n\n"
)
SCREENPLAY = """Title: The Kettle
Author: Jane Doe

FADE IN:

INT. KITCHEN - DAY

Nora fills the kettle. /* Cut this? */

NORA (V.O.)
It is *on*.
(beat)
Sit down.

LATER
The room is dark.

@McKay
(softly)
Good.

NORA ^
Good.

CUT TO:
"""


def written(text, format="", columns=""):
    return write_script(read_script(text, (), format, parse_columns(columns)).cues).splitlines()


@pytest.mark.parametrize(
    ("script", "format", "lines"),
    [
        (
            "[S1] On. (laughs) [S2] Good.\n[S1] Sit.",
            "tags",
            ["S1 (laughs): On.", "S2: Good.", "S1: Sit."],
        ),
        ("<Person1>On.<Person2>Good.</Person2>", "tags", ["Person1: On.", "Person2: Good."]),
        (
            "HOST: Hi.\n\nBeans are up.\n\nGUEST: So.",
            "named",
            ["HOST: Hi.", "HOST: Beans are up.", "GUEST: So."],
        ),
        (
            "A: Hi.\n\nHere is one: no.\n\nTHE END",
            "named",
            ["A: Hi.", "A: Here is one: no.", "[THE END]"],
        ),
        (
            "[0:01] Nora Vale: Do this.\n1. Boil it.\n2. Pour it.",
            "named",
            ["Nora Vale: Do this. Boil it. Pour it."],
        ),
        (
            "Nora.  The kettle is on.\nTom.  Good.",
            "named",
            ["Nora: The kettle is on.", "Tom: Good."],
        ),
        ("Nora.  The kettle is on.", "named", ["Nora: The kettle is on."]),
        (
            "NORA (calling). Tom!\n\n[Enter Tom, who\nis late.]\n\nTOM. Yes.",
            "named",
            ["NORA (calling): Tom!", "[Enter Tom, who is late.]", "TOM: Yes."],
        ),
        ("Ann\nGood morning.", "named", ["Ann: Good morning."]),
        ("Ann: It is nega-\ntive.\nBob: ???", "named", ["Ann: It is negative.", "[Bob: ???]"]),
        (
            "Yes. I know.\nNo. You don't.\nYes. I do.",
            "prose",
            ["Narrator: Yes. I know.", "Narrator: No. You don't.", "Narrator: Yes. I do."],
        ),
        ("Hello\nHow are you?", "prose", ["Narrator: Hello", "Narrator: How are you?"]),
        (
            "Ann,3 ideas today.\nSFX,thunder\nBob (softly),Hello.",
            "table",
            ["Ann: 3 ideas today.", "[SFX: thunder]", "Bob (softly): Hello."],
        ),
        (
            "id,speaker,content,emotion\nv_1,Ann,Go. [pause 1x] Now.,calm",
            "table",
            ["{v_1} Ann (calm): Go.", "{v_1} [pause 1x]", "{v_1} Ann: Now."],
        ),
        ("key;text\nhi;Hello.", "table", ["{hi} Narrator: Hello."]),
        (
            "0:00\nso today we are\n0:03\nmaking tea",
            "prose",
            ["Narrator: so today we are making tea"],
        ),
        (
            "1\n0:00:01,000 --> 0:00:02,000\n- Who?\n- Me.\n\n"
            "2\n0:00:02,000 --> 0:00:03,000\n[door]\n42",
            "subtitles",
            ["Speaker 1: Who?", "Speaker 2: Me.", "[door]", "Speaker 2: 42"],
        ),
        (f"# Chapter 1\n\n{WRAPPED * 3}", "prose", [f"Narrator: {' '.join(WRAPPED.split())}"] * 3),
        (
            SCREENPLAY,
            "fountain",
            [
                *("[FADE IN:]", "[INT. KITCHEN - DAY]", "[Nora fills the kettle.]"),
                *("NORA (V.O.): It is on.", "[pause 1s]", "NORA: Sit down."),
                *("[LATER The room is dark.]", "McKay (softly): Good.", "NORA: Good.", "[CUT TO:]"),
            ],
        ),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_format_and_its_lines(script, format, lines):
    assert (read_script(script).format, written(script)) == (format, lines)
    assert written("\n".join(lines)) == lines


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (
            "id,speaker,emotion\n1,Nora,calm",
            "no column of text. Its columns are id, speaker, emotion",
        ),
        ("Figur;Text\nAnn;Hallo.", "does 'Figur' hold the speakers"),
        ("speaker,text en,text fr\nAnn,Hi,Salut", "more than one column could hold the text"),
        ("Wer,Was\nAnn,Hallo.\nBob,Ja.", "no titles that tell"),
        ("speaker,text,speed\nAnn,Hi,9", "Line 2 .* speed is 9"),
        ('[{"speaker": "Ann",\n "text": }]', "Line 2 .* isn't valid JSON"),
        ("- speaker: Ann\n  text: Hello.", "is YAML"),
        ('<?xml version="1.0"?>\n<FinalDraft>', "is a Final Draft file"),
        ("Ann: <<jump A>>\nBob: Hi.\nAnn: {{name}}\nBob:", "(?s)Line 1 .*Line 3 .*field.*Line 4 "),
    ],
    ids=range(9),
)
def test_what_would_be_a_guess_is_refused(script, message):
    with pytest.raises(CsmError, match=message):
        read_script(script)


@pytest.mark.parametrize(
    ("script", "format", "columns"),
    [
        ("Figur;Text\nAnn;Hi.\nBob;Yes.", "", "speaker=figur"),
        ("Wer,Was\nAnn,Hi.\nBob,Yes.", "", "speaker=Wer, text=Was"),
        ("Wer,Was\nAnn,Hi.\nBob,Yes.", "", "speaker=1; text=2"),
        ("x,Hi.,Ann\ny,Yes.,Bob", "table", "speaker=3,text=2"),
        ("id,speaker,text,line\n1,Ann,No.,Hi.\n1,Bob,No.,Yes.", "", "text=line,id="),
        ("### Ann\nHi.\n\n### Bob\nYes.", "named", ""),
        ("Ann, Hi.\nBob, Yes.", "table", ""),
    ],
)
def test_the_person_overrules(script, format, columns):
    assert written(script, format, columns) == ["Ann: Hi.", "Bob: Yes."]


def test_the_summary():
    script = read_script(
        "My play\nid,who,line,budget\n1,Ann,Hi.,cheap\n2,,[She waits],\n3,Ann,Go.,"
    )
    assert script.summary() == [
        "Read as a table (speaker=who, text=line, id=id).",
        "Speakers: Ann (2 lines)",
        "Directions, not read aloud: She waits",
        "Left out: My play; 2; the column budget (cheap)",
    ]
    assert read_script("the long walk\nAnn: Hi.\nBob: Yes.").left_out == ["the long walk"]


def saved(document):
    document.save(file := io.BytesIO())
    return text_from_bytes(file.getvalue(), "script")


def test_word_with_a_title_and_tracked_changes():
    document = docx.Document()
    document.add_heading("The Walk", 0)
    paragraph = document.add_paragraph()
    paragraph.add_run("Ann").bold = True
    paragraph.add_run(":\tGood ")
    for change, run in (("del", "<delText>night</delText>"), ("ins", "<t>morning.</t>")):
        paragraph._p.append(parse_xml(f'<{change} xmlns="{WORD[1:-1]}"><r>{run}</r></{change}>'))
    document.add_paragraph("Bob: Yes,").add_run("\nit is.")
    assert written(saved(document)) == ["Ann: Good morning.", "Bob: Yes, it is."]


def test_a_screenplay_in_word_has_no_empty_paragraphs():
    document = docx.Document()
    for text in ("INT. HALL - DAY", "ANN", "(softly)", "Hi.", "She sits.", "BOB", "Yes."):
        document.add_paragraph(text)
    assert written(saved(document)) == [
        "[INT. HALL - DAY]",
        "ANN (softly): Hi.",
        "[She sits.]",
        "BOB: Yes.",
    ]


@pytest.mark.parametrize("header", [[["Character", "Line"]], []])
def test_a_table_in_word(header):
    document, rows = docx.Document(), [*header, ["Ann", "One | two.\nThree."], ["Bob", "Yes."]]
    document.add_heading("Scene 1")
    for row, cells in zip(document.add_table(len(rows), 2).rows, rows, strict=True):
        row.cells[0].text, row.cells[1].text = cells
    assert written(saved(document)) == ["Ann: One | two. Three.", "Bob: Yes."]


def test_a_workbook_with_notes_merged_names_and_two_sheets():
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    one, two = book.create_sheet(), book.create_sheet()
    for row in (
        ["Act 1"],
        [],
        ["ID", "Speaker", "Text"],
        [1, "Ann", 'Say "hi",\nBob.'],
        [2, None, 42],
    ):
        one.append(row)
    one.merge_cells("B4:B5")
    for row in ([None, "Line", "Character"], [None, "Yes.", "Bob"]):
        two.append(row)
    assert written(saved(book)) == ['{1} Ann: Say "hi", Bob.', "{2} Ann: 42", "Bob: Yes."]
    assert "Read me first" in read_script(saved(book)).left_out


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
def test_a_workbooks_numbers_are_read_by_their_formats_and_hidden_sheets_are_not(epoch):
    book = openpyxl.Workbook()
    book.epoch = epoch
    book.active.append([0.25, 3.0, datetime(2024, 3, 5), timedelta(hours=26)])
    book.active["A1"].number_format = "0.0%"
    hidden = book.create_sheet()
    hidden.append(["secret"])
    hidden.sheet_state = "hidden"
    assert saved(book) == "25.0%,3,2024-03-05 0:00:00,26:00:00\n"


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (1, "0000", "0001"),
        (3.5, '"$"#,##0.00', "$3.50"),
        (1234.565, "[$\u20ac-407]#,##0.00", "\u20ac1,234.57"),
        (-5, "#,##0_);[Red]\\(#,##0\\)", "(5)"),
        (-2.5, "0", "-3"),
        (0.1 + 0.2, "General", "0.3"),
        (2_500_000, '0.0,, "million"', "2.5 million"),
        (5551234, "000\\-0000", "555-1234"),
        (datetime(2027, 3, 5), "mmmm d", "March 5"),
        (datetime(2027, 3, 5), "mm-dd-yy", "3/5/2027"),
        (
            datetime(2027, 3, 5, 0, 7),
            "[$-409]ddd, mmm d, yy h:mm AM/PM;@",
            "Fri, Mar 5, 27 12:07 AM",
        ),
        (time(9, 30), "h:mm AM/PM", "9:30 AM"),
        (time(0, 1, 5), "mm:ss", "01:05"),
    ],
)
def test_a_cell_is_read_as_excel_shows_it(value, number_format, shown):
    book = openpyxl.Workbook()
    book.active["A1"] = value
    book.active["A1"].number_format = number_format
    assert saved(book) == f"{shown}\n"


def test_a_workbook_with_a_nameless_style():
    book = openpyxl.Workbook()
    book.active.append(["Ann: Hello."])
    parts = parts_of(book)
    assert 'name="Normal"' in parts["xl/styles.xml"]
    parts["xl/styles.xml"] = parts["xl/styles.xml"].replace('name="Normal"', "")
    assert text_from_bytes(zipped_parts(parts), "script") == "Ann: Hello.\n"


def test_rtf_with_a_link_and_a_font_of_another_character_set():
    fonts = rb"{\fonttbl{\f0\fswiss\fcharset0 Arial;}{\f1\fnil\fcharset204 Arial Cyr;}}"
    link = rb'{\field{\*\fldinst{HYPERLINK "http://tea.example"}}{\fldrslt tea}}'
    rtf = rb"{\rtf1\ansi" + fonts + rb"\f1 \'c4\'e0 \f0 " + link + b"\n}"
    assert text_from_bytes(rtf, "a.rtf") == '\u0414\u0430 tea("http://tea.example")'


def test_rtf_as_textedit_saves_it():
    rtf = rb"{\rtf1\ansi\ansicpg1252{\fonttbl\f0\fswiss Helvetica;}"
    rtf += b"\n\\f0\\fs24 Ann: Caf\\'e9.\\\nBob: Yes.}"
    assert written(text_from_bytes(rtf, "a.rtf")) == ["Ann: Café.", "Bob: Yes."]


def zipped(name, data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"%PDF-1.7", "is a PDF"),
        (zipped("content.xml", ""), "is an OpenDocument"),
        (b"PK\x03\x04" + bytes(range(256)), "is damaged"),
        (zipped("_rels/.rels", bytes(31_000_000)), "larger than 30 MB"),
        (bytes(range(256)), "not plain text"),
    ],
    ids=range(5),
)
def test_a_file_that_is_not_read_is_named(data, message):
    with pytest.raises(CsmError, match=message):
        text_from_bytes(data, "play")


MARKS = [
    *'\n\n\n\n:,;|\t"*_()[]#-.{}<>@^',
    ": ",
    "\n\n",
    "0:03",
    " --> ",
    "00:00:01,000",
    "[S1]",
    "/*",
    "*/",
]
MARKS += [
    "Ann",
    "BOB",
    "speaker,text",
    "<!--",
    "-->",
    "</Ann>",
    "<v Ann>",
    "[[",
    "]]",
    "---",
    "```",
]
edits = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 9), st.sampled_from([*MARKS, *[None] * 20])),
    max_size=8,
)


@settings(max_examples=1500)
@given(
    st.sampled_from([*SAME.values(), SCREENPLAY, WRAPPED * 2]),
    edits,
    st.sampled_from([*[""] * 9, *FORMATS]),
)
def test_every_word_is_spoken_a_name_or_shown_or_else_the_script_is_refused(text, changes, format):
    """Marks and new words are put anywhere between the words of a script, in the place of some."""
    parts = re.findall(r"\w+|\W", text)
    for number, (where, cut, mark) in enumerate(changes):
        at = int(where * len(parts))
        parts[at : at + cut // 4] = [mark or f" {'QWXZqwxz'[number]}orp{'abcdefgh'[number]} "]
    try:
        script = read_script(text := "".join(parts), format=format)
    except CsmError as error:
        assert "script" in str(error)  # noqa: PT017 (either outcome is right)
        return
    shown = f"{script.cues} {script.left_out} {script.columns}".lower()
    assert [word for word in re.findall(r"\worp\w", text) if word.lower() not in shown] == []


@pytest.mark.parametrize(
    "form", [*SAME.values(), SCREENPLAY, WRAPPED], ids=[*SAME, "play", "prose"]
)
def test_the_work_is_linear_in_the_length(form):
    def calls(text):
        counted = []
        sys.setprofile(lambda *_: counted.append(1))
        try:
            read_script(text)
        except CsmError:
            pass
        finally:
            sys.setprofile(None)
        return len(counted)

    assert calls(f"{form}\n\n" * 120) <= 5 * calls(f"{form}\n\n" * 30)
