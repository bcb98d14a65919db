"""The rule by which a label is a speaker, what the summary says of it, and its corrections."""

import json

import pytest

from csm_core import CsmError, SpeakerCorrections, limits
from csm_core.text.script.cues import Cue
from csm_core.text.script.reader import read_script
from csm_core.text.script.writer import write_script

BREAD = "Bread needs four things.\nThe first is flour.\nThe second is water."
ESSAY = " ".join(["Tea is a leaf."] * 9)
SHOTS = "VIDEO\nA kettle steams.\n\nVOICE\nGood tea starts with water."
REVIEW = (
    "We tried two kettles.\n\nThe red one boils fast.\n\n**Pros:** Cheap.\n\n**Cons:** Loud.\n\n"
    "The blue one boils slowly.\n\n**Pros:** Quiet.\n\n**Cons:** Dear."
)
SRT = "1\n00:00:01,000 --> 00:00:02,000\n%s\n\n2\n00:00:03,000 --> 00:00:04,000\n%s\n"


def said(script):
    return [f"{cue.speaker}: {cue.text}" for cue in script.cues if cue.kind == "speech"]


def names_that_are(outcome, script):
    return [verdict.name for verdict in script.found if verdict.outcome == outcome]


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        (BREAD, BREAD.splitlines()),
        (
            "# Bread\n\n## You need\n\n- flour\n- water\n\n## Then\n\n1. Mix.",
            ["flour", "water", "Mix."],
        ),
        ("### Ann\nHello.\n\n### Bob\nHi.", ["Hello.", "Hi."]),
        ("BANG\n\nThe door slams.", ["BANG", "The door slams."]),
        (
            "Tea is a leaf.\n\n<Note>\nUse it.\n</Note>\n\nSip.",
            ["Tea is a leaf.", "Use it.", "Sip."],
        ),
        ("Tea is a leaf.\n\n<Note>Use it all.</Note>", ["Tea is a leaf.", "Use it all."]),
        (f"| Field | Value |\n|--|--|\n| a | b |\n\n{ESSAY}", [ESSAY]),
        (REVIEW, REVIEW.split("\n\n")),
    ],
    ids=range(8),
)
def test_without_good_evidence_one_narrator_says_every_word(text, sentences):
    assert said(read_script(text)) == [f"Narrator: {sentence}" for sentence in sentences]


@pytest.mark.parametrize(
    ("text", "doubtful", "rejected"),
    [
        ("Ann: Hi.\nBob: Yes.", [], []),
        ("Ann Reed, Acme Ltd. - CFO\n\nThank you.\n\nBob Hale, Bank - Analyst\n\nWhy?", [], []),
        ("id,speaker,text\n1,Ann,Hi.\n2,Old man,Rain falls.\n3,Ann,Go.", [], []),
        (SHOTS, ["VIDEO", "VOICE"], []),
        ("ANN Where is he?\n\nBOB Out.", ["ANN", "BOB"], []),
        (
            "Intro,Tea is old.\nThe Leaf,It is green.\nThe Pot,Warm it.",
            ["Intro", "The Leaf", "The Pot"],
            [],
        ),
        ("Ann: Hi.\nBob: Yes.\nAnn & Bob: No.\nAnn: Go.", ["Bob", "Ann & Bob"], []),
        ("Ann: Hi.\nBob: Yes.\n" * 4 + "Key Takeaway: Drink tea.", ["Key Takeaway"], []),
        ("Ann Lee: Why?\nBob: So.\nAL: Oh?\nBob: Yes.\nAL: No!", ["Ann Lee", "AL"], []),
        ("Cause: The pot is cold.\nCure: Hot water warms it.\n" * 3, ["Cause", "Cure"], []),
        (
            '[{"role": "system", "content": "Be nice."}, {"role": "user", "content": "Hi."}]',
            ["system"],
            [],
        ),
        (
            SRT % ("Rule two: walk.", "MAN: Hey!\nWait.") + SRT % ("So.", "Go."),
            ["MAN"],
            ["Rule two"],
        ),
        ("It needs a\n\n* **safety review** that takes a week.", [], ["safety review"]),
        ("Ann: Hi, you.\nBob: Yes!\nTranslation: You too!\n" * 2, ["Translation"], []),
        ("[Cheerful] Hi, you!\n[Calm] We rest.\n" * 2, ["Cheerful", "Calm"], []),
        ("We meet.\n\nGuests: Ten.\n\nWe eat.\n\nGuests: Two.", [], ["Guests"]),
        (REVIEW, [], ["Pros", "Cons"]),
        (
            "Ann: I have tips.\n\n- Water: Use it fresh.\n\nBob: Why?\n\nAnn: So.",
            ["Bob"],
            ["Water"],
        ),
    ],
    ids=range(18),
)
def test_each_label_that_is_not_sure_is_shown_with_its_reason(text, doubtful, rejected):
    script = read_script(text)
    assert names_that_are("doubtful", script) == doubtful
    assert names_that_are("no speaker", script) == rejected
    assert script.has_doubts == bool(doubtful or rejected)
    summary = "\n".join(script.summary())
    for verdict in script.found:
        assert (f"{verdict.name} ({verdict.reason})" in summary) == (verdict.outcome != "sure")


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("ANN Where is he?\n\nBOB Out.", ["ANN: Where is he?", "BOB: Out."]),
        (
            "Ann Reed, Acme Ltd. - CFO\n\nThank you.\n\nBob Hale, Bank - Analyst\n\nWhy?",
            ["Ann Reed: Thank you.", "Bob Hale: Why?"],
        ),
        (
            "INT. BRIDGE\n\nKIRK\nWhere?\n\nBANG\n\nThe door slams.\n\nMcCOY\nHere.",
            ["KIRK: Where?", "McCOY: Here."],
        ),
        (
            "Transcriber's Note: Errors were\nmended.\n\n"
            "ANN. Come here.\nBob.\n\nBOB. Yes.\n\nANN. So.",
            ["ANN: Come here. Bob.", "BOB: Yes.", "ANN: So."],
        ),
        ("Ann: Hi.\nBob: Yes.\nThe plan is: run.", ["Ann: Hi.", "Bob: Yes. The plan is: run."]),
        (
            json.dumps(
                [
                    {"text": "today we will", "start": 0, "duration": 2},
                    {"text": "make tea.", "start": 2, "duration": 2},
                    {"text": "Boil it.", "start": 4, "duration": 2},
                ]
            ),
            ["Narrator: today we will make tea.", "Narrator: Boil it."],
        ),
        ('[{"conversations": [{"from": "human", "value": "Hi."}]}]', ["human: Hi."]),
        ("Section,Narration\nThe Leaf,It is green.", ["Narrator: It is green."]),
    ],
    ids=range(8),
)
def test_each_speaker_says_their_own_words(text, lines):
    assert said(read_script(text)) == lines


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        (
            "THE LAST TRAIN\nWritten by\nA. Writer\n\nFADE IN:\n\nANN\nHello.",
            "THE LAST TRAIN Written by A. Writer",
        ),
        (
            "10:02:11 From Ann to Everyone:\n\tHello.\n10:02:40 From Bob:\n\t"
            'Reacted to "Lunch?" with \U0001f44d',
            'Reacted to "Lunch?" with \U0001f44d',
        ),
        ('Ann: Hello.\nBob: Reacted to "Lunch?" with joy', 'Reacted to "Lunch?" with joy'),
        (SRT % ("\u266a music \u266a", "Hello."), "\u266a music \u266a"),
        ("\u266a music \u266a\n\nHello.", "\u266a music \u266a"),
        ("Produced by A Volunteer\n\nHello.", "Produced by A Volunteer"),
    ],
    ids=range(6),
)
def test_what_nobody_says_is_left_out_and_listed(text, left_out):
    script = read_script(text)
    assert [cue.text for cue in script.cues if cue.kind == "speech"] == ["Hello."]
    assert script.left_out == [left_out]


def test_a_line_of_the_studio_that_looks_like_a_notice_reads_back():
    cues = [Cue("speech", "\u266a la la \u266a", "Ann"), Cue("speech", "calm", "Mood")]
    assert read_script(write_script(cues)).cues == cues


def test_the_summary_tells_of_every_guess():
    script = read_script(
        "Ann (softly): Hi. Bob: Yes.\n\nI go on.\n\nBob: Why?\n\nAnn: So.\n\nBob: No."
    )
    assert script.summary()[2:] == [
        "Read aloud, though they look like names: Bob",
        "With no name, so given to the speaker before: I go on.",
        "Notes, not read aloud: softly",
    ]


def test_a_data_set_says_how_many_conversations_it_holds():
    script = read_script('{"messages": [{"role": "user", "content": "Hi."}]}\n' * 3)
    assert said(script) == ["user: Hi."] * 3
    assert "3 conversations" in script.summary()[0]


def test_the_narrator_says_a_lesson_around_its_dialogue():
    lesson = "Read this dialogue with a partner. " * 8
    script = read_script(f"{lesson}\n\nA: How much?\nB: Five, thanks.\nA: Oh!\nB: Yes.")
    assert said(script)[:2] == [f"Narrator: {lesson.strip()}", "A: How much?"]


@pytest.mark.parametrize("separator", [" ", "\n"])
def test_a_speech_that_is_too_long_for_a_turn_is_split_between_sentences(separator):
    sentences = [f"This is my sentence number {number}." for number in range(200)]
    cues = read_script(f"Ann: {separator.join(sentences)}\nBob: Yes.").cues
    assert [cue.speaker for cue in cues] == ["Ann", "Ann", "Bob"]
    assert f"{cues[0].text} {cues[1].text}" == " ".join(sentences)
    assert cues[0].text.endswith(".")
    assert len(cues[0].text) <= limits.LINE_CHARACTERS


def test_a_long_transcript_stays_whole_and_is_not_split_when_edited():
    transcript = Cue("speech", "So it went. " * 500 + "Yes.", "Ann")
    assert read_script(write_script([transcript]), [transcript]).cues == [transcript]
    with pytest.raises(CsmError, match="over 5,000 characters"):
        read_script(f"Ann: {transcript.text} No.", [transcript])


@pytest.mark.parametrize(
    ("voiced", "speakers"),
    [
        (["Ann"], ["Narrator"] * 3),
        (["Ann", "Bob"], ["Ann", "Bob", "Ann"]),
        (["speaker 2", "Speaker 1"], ["Speaker 1", "Speaker 2", "Speaker 1"]),
    ],
)
def test_two_voices_say_bare_lines_by_turns(voiced, speakers):
    assert [cue.speaker for cue in read_script(BREAD, voiced=voiced).cues] == speakers


def test_a_label_that_is_given_a_voice_is_a_speaker():
    script = read_script(REVIEW, voiced=["pros", "cons"])
    assert said(script)[0] == "Pros: Cheap."
    assert not script.has_doubts


TRIO = [("Ann", "Hi."), ("Bob", "Yes."), ("Cy", "Why?"), ("Ann", "Go.")]
TRIO_IN_FORMATS = {
    "the studio's": "".join(f"{name}: {text}\n" for name, text in TRIO),
    "named": "# Tea\n\n" + "".join(f"{name}: {text}\n\n" for name, text in TRIO),
    "table": "speaker,text\n" + "".join(f"{name},{text}\n" for name, text in TRIO),
    "json": json.dumps(TRIO),
    "tags": "".join(f"<{name}>{text}</{name}>" for name, text in TRIO),
    "subtitles": "".join(f"00:01.000 --> 00:02.000\n<v {name}>{text}\n\n" for name, text in TRIO),
}


@pytest.mark.parametrize("form", TRIO_IN_FORMATS)
@pytest.mark.parametrize(
    ("correction", "lines", "left_out"),
    [
        ({"merge": {"cy": "ann"}}, ["Ann: Hi.", "Bob: Yes.", "Ann: Why?", "Ann: Go."], []),
        (
            {"merge": {"Cy": "Bob", "Bob": "Di"}},
            ["Ann: Hi.", "Di: Yes.", "Di: Why?", "Ann: Go."],
            [],
        ),
        ({"leave_out": ["ANN"]}, ["Bob: Yes.", "Cy: Why?"], ["Ann: Hi.", "Ann: Go."]),
        ({"no_speaker": ["Cy"]}, ["Ann: Hi.", "Bob: Yes.", "Bob: Cy: Why?", "Ann: Go."], []),
        (
            {"no_speaker": ["Ann"]},
            ["Narrator: Ann: Hi.", "Bob: Yes.", "Cy: Why?", "Cy: Ann: Go."],
            [],
        ),
    ],
    ids=["merge", "two merges", "leave out", "no speaker", "no first speaker"],
)
def test_a_correction_means_the_same_in_every_format(form, correction, lines, left_out):
    script = read_script(TRIO_IN_FORMATS[form], corrections=SpeakerCorrections(**correction))
    assert said(script) == lines
    assert [text for text in script.left_out if text != "Tea"] == left_out
    assert {verdict.name for verdict in script.found} >= {"Ann", "Bob", "Cy"}


def test_corrections_overrule_the_reader_and_end_its_doubts():
    corrections = SpeakerCorrections(merge={"VOICE": "Narrator"}, leave_out=["VIDEO"])
    script = read_script(SHOTS, corrections=corrections)
    assert (said(script), script.has_doubts) == (["Narrator: Good tea starts with water."], False)

    script = read_script(SHOTS, corrections=SpeakerCorrections(no_speaker=["VIDEO", "VOICE"]))
    assert {cue.speaker for cue in script.cues} == {"Narrator"}
    assert " ".join(cue.text for cue in script.cues).split() == SHOTS.split()

    script = read_script(REVIEW, corrections=SpeakerCorrections(is_speaker=["Cons"]))
    assert "Cons: Loud." in said(script)
    assert names_that_are("no speaker", script) == ["Pros"]


@pytest.mark.parametrize(
    ("correction", "message"),
    [
        ({"merge": {"Ann": "Bob", "Bob": "ann"}}, "run in a circle"),
        ({"merge": {"Ann": " "}}, "needs the name"),
        ({"leave_out": ["Ann"], "no_speaker": ["ANN"]}, "two corrections for 'ANN'"),
        ({"leave_out": "Ann"}, "as a list"),
    ],
)
def test_corrections_that_make_no_sense_are_refused(correction, message):
    with pytest.raises(CsmError, match=message):
        SpeakerCorrections(**correction)


@pytest.mark.parametrize(
    "front_matter",
    [
        "THE PERSONS IN THE PLAY\n\nAnn, a baker\nBob, her son\n\nTHE SCENES\n\n"
        "ACT I.  A kitchen.\n\nAnn: Miss E. Reed.\nBob: Mr. T. Hale.\n\nFIRST ACT",
        "Characters\n^^^^^^^^^^\n\n- **Ann**: A baker\n- **Bob**: Her son\n\nAct I\n-----",
        "DRAMATIS PERSONAE\n\nANN\t|\n|  bakers.\nBOB\t|\n\nACT I",
    ],
)
def test_all_between_a_plays_characters_and_its_first_act_is_left_out(front_matter):
    speeches = ["Ann: Is it hot?", "Bob: Yes, I think so.", "Ann: Thank you."]
    script = read_script("\n\n".join([front_matter, *speeches]))
    assert said(script) == speeches
    assert "baker" in " ".join(script.left_out)


def test_talk_before_a_first_act_is_no_front_matter():
    script = read_script("Cast\n\nAnn and Bob\n\nAnn: Ready?\n\nBob: Yes.\n\nAct One\n\nAnn: Go!")
    assert said(script) == ["Ann: Ready?", "Bob: Yes.", "Ann: Go!"]


def test_a_screenplay_may_have_small_scene_headings_and_names_before_colons():
    script = read_script(
        "int. kitchen\n\nANN\nIs it hot?\n\nCUT TO:\n\nSUPER: Are you there?\n\nBOB\nYes.\n\n"
        "ANN\nGood.\n\nBOB:We can eat."
    )
    assert said(script) == ["ANN: Is it hot?", "BOB: Yes.", "ANN: Good.", "BOB: We can eat."]


def test_the_codes_beside_a_headerless_tables_text_are_never_said():
    table = '"It is dark, and late.",c,0\n"You wake up. Why?",m,0'
    with pytest.raises(CsmError, match="columns have no titles"):
        read_script(table)
    script = read_script(table, columns={"text": "1", "speaker": ""})
    assert said(script) == ["Narrator: It is dark, and late.", "Narrator: You wake up. Why?"]


def test_slides_and_names_within_lines_are_pointed_out():
    slides = "Slide: Do you bake?\n\nNarration: We do.\n\nSlide: Why not?\n\nNarration: Try it."
    assert names_that_are("doubtful", read_script(slides)) == ["Slide"]
    chats = '{"text": "### Human: Who?### Bot: Ann."}\n{"text": "### Human: When?### Bot: Now."}'
    assert "Read aloud, though they look like names: Human; Bot" in read_script(chats).summary()


def test_a_chats_line_without_a_known_name_is_pointed_out():
    chat = "sam: hi\nlee: hey you\nsam: mostly lol\ndad (outside) - dinner is ready\nlee: ok bye"
    assert read_script(chat).continued == ["dad (outside) - dinner is ready"]


def test_a_speaker_into_whom_another_is_merged_is_sure():
    text = "Ann: Hi.\n\nBob: Hello.\n\nAnn: Yes?\n\nBob: No.\n\nMike: I am.\n\nChen: Me too."
    script = read_script(text, corrections=SpeakerCorrections(merge={"Chen": "Mike"}))
    assert names_that_are("doubtful", script) == []


def test_a_role_whose_note_names_another_speaker_is_doubtful():
    script = read_script("Host (Ann): Hi.\n\nBob: Hi.\n\nAnn: Yes?\n\nBob: No.\n\nAnn: Oh.")
    assert names_that_are("doubtful", script) == ["Host"]
