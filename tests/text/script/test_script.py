import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from csm_core import CsmError
from csm_core.text.script.cues import Cue
from csm_core.text.script.files import read_text
from csm_core.text.script.reader import read_script
from csm_core.text.script.writer import write_script


def parse_script(text, known=()):
    return read_script(text, known).cues


A, B, C = "Hi, Zoë. It\u2019s 9:45.", "One thing: we leave now.", "Fine - let\u2019s go!"
CLEAN = f"Ann: {A}\nBob Lee: {B}\nAnn: {C}\n"
PAIRS = [("Ann", A), ("Bob Lee", B), ("Ann", C)]
SAME = {
    "title": f"The Long Walk\nby nobody\n\n{CLEAN}",
    "labelled title": f"Title: The Long Walk\n\n{CLEAN}",
    "front matter": f"---\ntitle: Walk\nlang: en\n---\n{CLEAN}",
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n \n\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "wrapped": CLEAN.replace("we leave", "we\n    leave").replace("Zoë. ", "Zoë.\n"),
    "case": CLEAN.replace("\nAnn", "\nANN"),
    "a stop after a name": CLEAN.replace("\nAnn", "\nAnn."),
    "from a terminal": CLEAN.replace("Ann:", "\x1b[1;31mAnn\x1b[0m:"),
    "spaces": CLEAN.replace("Ann: ", "  Ann :\xa0").replace("Lee: ", "Lee:"),
    "markdown": f"# Walk\n\n**Ann:** {A}\n\n---\n\n**Bob Lee**: {B}\n\n- __ann__: {C}",
    "bold alone": f"**Ann** {A}\n**Bob Lee** {B}\n**Ann** {C}",
    "numbered": f"1. Ann: {A}\n2. Bob Lee: {B}\n3. Ann: {C}",
    "dashes": f"Ann - {A}\nBob Lee \u2013 {B}\nAnn \u2014 {C}",
    "one other separator": f"Ann: {A}\nBob Lee: {B}\nAnn - {C}",
    "tabs": f"Ann\t{A}\nBob Lee\t{B}\nAnn\t{C}",
    "brackets": f"[Ann] {A}\n[Bob Lee] {B}\n[Ann]: {C}",
    "name above": f"Ann:\n{A}\n\nBob Lee:\n{B}\n\nAnn:\n\n{C}",
    "csv": f'speaker,text\nAnn,"{A}"\nBob Lee,{B}\nann,{C}\n,\n',
    "csv by hand": f"Speaker, Text\nAnn, {A}\nBob Lee, {B}\nAnn, {C}",
    "times before": f"[00:00:03] Ann: {A}\n[00:00:07] Bob Lee: {B}\n00:01:09.5 - Ann: {C}",
    "times after": f"Ann (00:03): {A}\nBob Lee [0:07]: {B}\nAnn 00:09: {C}",
    "Otter": f"Ann  0:03\n{A}\n\nBob Lee  0:07\n{B}\n\nAnn  1:00:09\n{C}",
    "Zoom": f"[Ann] 10:15:02\n{A}\n\n[Bob Lee] 10:15:09\n{B}\n\n[Ann] 10:15:12\n{C}",
    "printed": f"Ann.  {A}\n\nBob Lee.  {B}\n\nAnn.  {C}",
    "printed above": f"Ann.\n{A}\n\nBob Lee.\n{B}\n\nANN.\n{C}",
    "printed in italics": f"_Ann._ {A}\n_Bob Lee._ {B}\n_Ann._ {C}",
    "name alone": f"Ann\n{A}\n\nBob Lee\n{B}\n\nAnn\n{C}",
    "name alone, close": f"Ann\n{A}\nBob Lee\n{B}\nAnn\n{C}",
    "name alone, apart": f"**Ann**\n\n{A}\n\n**Bob Lee**\n\n{B}\n\n**Ann**\n\n{C}",
    "headings": f"# The Walk\n\n### Ann\n{A}\n\n### Bob Lee\n\n{B}\n### Ann\n{C}",
    "credits": f"Written by: Jane Doe\n**Duration:** 5 minutes\nMood: calm\n\n{CLEAN}",
    "cast list": f"## Characters\n- Ann: a baker\n- Bob Lee: her friend\n\n## Script\n{CLEAN}",
    "cast list, plain": f"Cast:\nAnn - a baker\nBob Lee - her friend\n\n{CLEAN}",
    "a model's answer": f"<think>\nAnn: no.\n</think>\nSure! Here it is:\n\n```\n{CLEAN}```\n",
    "comments": f"<!-- Ann: an old\nline -->\n{CLEAN}// the end",
    "tags": f"<Ann>{A}</Ann><Bob Lee>{B}</Bob Lee>\n<Ann>\n{C}\n</Ann>",
    "SRT": "".join(
        f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{text}\n\n"
        for n, text in enumerate(
            [f"Ann: {A}", "Bob Lee: One thing: we", "<i>leave now.</i>", f"Ann: {C}"]
        )
    ),
    "SBV": "".join(f"0:00:01.000,0:00:02.000\n{row}\n\n" for row in CLEAN.splitlines()),
    "VTT": "WEBVTT\n\nNOTE made\nby hand\n\nintro\n00:01.000 --> 00:02.000 align:start\n"
    f"<v Ann>{A}</v>\n\nNOTE more\n\na1b2/7-0\n00:02.000 --> 00:03.000\n"
    f"<v Bob Lee>{B}\n<v.loud Ann>{C}",
    "SubStation": "[Script Info]\n[Events]\n"
    + "".join(f"Dialogue: 0,0:00:01.00,0:00:02.00,,{n},0,0,0,,{t}\n" for n, t in PAIRS),
    "JSON": json.dumps([{"speaker": n, "text": t} for n, t in PAIRS], indent=1),
    "JSON Lines": "\n".join(json.dumps({"speaker": n, "text": t, "spoken": "x"}) for n, t in PAIRS),
    "JSON in an object": json.dumps(
        {"title": "W", "turns": [{"role": n, "content": t} for n, t in PAIRS]}
    ),
    "JSON with a comment": "// made by hand\n" + json.dumps(PAIRS),
    "JSON pairs": json.dumps(PAIRS),
    **{
        header: header + "".join(f'\n{"1," * (header.count(",") - 1)}{n},"{t}"' for n, t in PAIRS)
        for header in ("Line #,Character,Line", "Speaker,Message", "Time,Speaker,Content")
    },
    "times without a header": "".join(f'0:0{k},{n},"{t}"\n' for k, (n, t) in enumerate(PAIRS)),
    "cells from a sheet": "Character\tText (English)" + "".join(f"\n{n}\t{t}" for n, t in PAIRS),
    "Excel": f"sep=;\nScene 1;;\n\nLine;Text;Character\n1;{A};Ann\n2;{B};Bob Lee\n3;{C};Ann",
    "csv without header": f'Ann,"{A}"\nBob Lee,{B}\nAnn,{C}',
    "table": f"| Speaker | Line |\n|---|---|\n| **Ann** | {A} |\n| Bob Lee | {B} |\n| Ann | {C} |",
}
EXPECTED = [Cue("speech", A, "Ann"), Cue("speech", B, "Bob Lee"), Cue("speech", C, "Ann")]


@pytest.mark.parametrize("form", SAME)
def test_a_script_as_people_type_it(form):
    assert parse_script(SAME[form]) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_script_as_people_save_it(encoding, tmp_path):
    (path := tmp_path / "script.txt").write_text(CLEAN, encoding, newline="\r\n")
    assert parse_script(read_text(path, path.name)) == EXPECTED


def test_a_screenplay():
    cues = parse_script(f"INT. HALL - DAY\n\nANN\n(softly)\n{A}\n\nBOB\n{B}\n\nANN\n{C}")
    assert cues == [
        Cue("direction", "INT. HALL - DAY"),
        Cue("speech", A, "ANN", "softly"),
        Cue("speech", B, "BOB"),
        Cue("speech", C, "ANN"),
    ]


@pytest.mark.parametrize("top", ["", "The Long Walk\n\n"])
def test_bare_lines_alternate_when_that_is_asked_for(top):
    cues = read_script(f"{top}{A}\n\nOne thing: we\nleave now.\n{C}\n", format="bare").cues
    assert [(c.speaker[-1], c.text) for c in cues if c.speaker] == [("1", A), ("2", B), ("1", C)]


def test_directions_and_pauses_are_not_spoken():
    cues = parse_script(
        "[A door opens.]\nAnn (whispering): Come in (and sit) *now* (laughs). [pause 2s] Good.\n"
        "(long pause)\nBob: *sighs*\nSFX: thunder\nBob: (to himself) Fine. [beat]"
    )
    assert cues == [
        Cue("direction", "A door opens."),
        Cue("speech", "Come in (and sit) *now*.", "Ann", "whispering; laughs"),
        Cue("pause", seconds=2),
        Cue("speech", "Good.", "Ann"),
        Cue("pause", seconds=2),
        Cue("direction", "Bob sighs"),
        Cue("direction", "SFX: thunder"),
        Cue("speech", "Fine.", "Bob", "to himself"),
        Cue("pause", seconds=1),
    ]
    assert parse_script(write_script(cues)) == cues


@pytest.mark.parametrize(
    "text",
    [
        "It was *crystal* clear (crystal).",
        "I was *excited* to see you.",
        "Speak *softly*, please.",
        "She *laughs* at me.",
        "(555) 123-4567 is my number.",
        "It costs $1,200, or 5, 300 times.",
    ],
)
def test_words_that_only_look_like_directions_or_columns_are_spoken(text):
    for script in (f"Ann: {text}", f"speaker,text\nAnn,{text}"):
        assert parse_script(script) == [Cue("speech", text, "Ann")]


@pytest.mark.parametrize("names", [("Author", "Host", "Author"), ("ann", "bob", "ann")])
def test_names_that_look_like_labels_or_words(names):
    cues = parse_script("".join(f"{name}: hi\n" for name in names))
    assert cues == [Cue("speech", "hi", name) for name in names]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (f"{CLEAN}Bob: <color=red>Hi</color>", "Line 4 .*<color=red> is a tag"),
        (f"{CLEAN}Bob Lee:", "Line 4 .*says nothing"),
        (f"{CLEAN}[pause 5 min]", "Line 4 .*60 seconds"),
        ("speaker,text\nAnn,Hi\n,Bye", "Line 3 .*who says 'Bye'"),
        ('speaker,text\nAnn,"Hi\nBob,Bye', "Line 2 .*quotation mark"),
        ("text,speaker\nHi, you,Ann", "Line 2 .*more columns"),
        ("".join(f"P{n}: Hi.\n" for n in range(65)), "Line 65 .*'P64' is one speaker more"),
        ("Ann: Hi.\n" * 5001, "Line 5001 .*5,000 turns"),
        ("# Only a title\n", "no lines to speak"),
        ("speaker,text\n", "no lines to speak"),
        ("speaker\nAnn\nBob", "Line 1 .*no column of text"),
    ],
    ids=range(11),
)
def test_what_is_ambiguous_is_named_with_its_line(script, message):
    with pytest.raises(CsmError, match=message):
        parse_script(script)


@settings(max_examples=400)
@given(st.lists(st.sampled_from([*'\n\n\n:,;|\t"*_()[]#- \0', "Ann", "speaker,text", "pause 1"])))
def test_any_text_gives_cues_or_a_message(parts):
    try:
        cues = parse_script("".join(parts))
    except CsmError as error:
        assert "script" in str(error)  # noqa: PT017 (either outcome is right)
    else:
        assert all(cue.text and cue.speaker for cue in cues if cue.kind == "speech")


ODD = ["Cal, the old baker", "Title", "SFX", "ann", "a: b", "Dr. A.", "1. x", "# y", '"Q"', "Eve"]
odd_text = st.text('ab A:,.;|"\\()[]*#-\u200b', max_size=12).map(
    lambda text: " ".join(text.split())
)
odd_cues = st.one_of(
    st.builds(Cue, st.just("speech"), odd_text, st.sampled_from(ODD), odd_text),
    st.builds(Cue, st.just("direction"), odd_text | st.just("pause")),
    st.builds(Cue, st.just("pause"), seconds=st.sampled_from([0, 0.25, 10, 60])),
)


@settings(max_examples=1000)
@given(st.lists(odd_cues, max_size=5))
def test_what_we_write_we_read(cues):
    cues = [*cues, Cue("speech", "Hello.", "Bob")]
    assert parse_script(write_script(cues)) == cues


def test_only_what_would_be_misread_is_quoted():
    baker = Cue("speech", "Good day.", "Cal, the old baker", "softly")
    assert write_script([baker, Cue("speech", "Hi.", "Ann Lee", "to Cal")]) == (
        '"Cal, the old baker" (softly): Good day.\nAnn Lee (to Cal): Hi.\n'
    )
    assert parse_script("Cal, the old baker (softly): Good day.", [baker]) == [baker]
