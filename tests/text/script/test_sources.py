"""Scripts as the programs and publishers that people copy from lay them out."""

import pytest

from csm_core import CsmError
from csm_core.text.script.reader import read_script

SRT = "1\n00:00:01,000 --> 00:00:02,000\n%s\n\n2\n00:00:03,000 --> 00:00:04,000\n%s\n"
BOTH = [("Ann", "Hello."), ("Bob", "Hi.")]
BOOK = "*** %s OF THE PROJECT GUTENBERG EBOOK TEA ***\n"


def said(text):
    return [(cue.speaker, cue.text) for cue in read_script(text).cues if cue.kind == "speech"]


@pytest.mark.parametrize(
    "text",
    [
        SRT % ("[Ann]: Hello.", "[Bob]: Hi."),
        SRT % ("Ann (she/her): Hello.", "Bob | Acme: Hi."),
        "**Ann** *(cheerful)*: Hello.\n\n> **Bob:** *(laughing)* Hi.",
        "Ann (Holborn) (Lab): Hello.\n\n**Segment 2: Tea**\n\nBob: Hi.",
        "Lesson 3: Tea\n\nAnn: Hello.\n00:05:00\nBob: Hi.\nLights fade.\nBLACKOUT.",
        "Ann: Hello.\nAnn crosses to the door.\nBob: Hi.\n\nWould you like me to add more?",
        "Ann  0:03\nHello.\n\nBob  0:09\nHi.\n\nTranscribed by https://otter.ai",
        "10:02:11 From Ann to Everyone:\n\tHello.\n10:02:40 From Bob to Ann:\n\tHi.",
        "3/5/24, 10:02 AM - Ann: Hello.\n3/5/24, 10:03 AM - Bob: Hi.",
        "Ann \u2014 Today at 10:02 AM\nHello.\nBob \u2014 Today at 10:03 AM\nHi.",
        "Ann\n  10:02 AM\nHello.\nBob\n  10:03 AM\nHi.\n2 replies",
        f"Anyone: may copy it.\n{BOOK % 'START'}Ann: Hello.\nBob: Hi.\n{BOOK % 'END'}Donate.",
        '{"words": [{"text": "Hello, and much more than the other list holds, which is long.", '
        '"speaker": "Ann"}], "utterances": [["Ann", "Hello."], ["Bob", "Hi."]]}',
        "10:02:11\t From Ann : Hello.\n10:02:40\t From Bob : Hi.",
        "[10:02] <Ann> Hello.\n[10:03] <Bob> Hi.",
        ">> Ann: Hello.\n>> Bob: Hi.",
        "Ann (00:00:01):\nHello.\n\nBob, whispering: Hi.",
        "**Host:** Cy Reed\n**Length:** 2 minutes\n\n\U0001f399 **Ann:** Hello.\n\n<b>Bob:</b> Hi.",
        "HOOK (0:00-0:05)\n\nAnn: Hello.\n\n**0:05-0:30 The reply**\n\nBob: Hi.",
        "Ann: Hello.\nShe pours the tea.\nBob: Hi.",
        "Ann: Hello.\n\n```python\nprint(1)\n```\n\nBob: Hi.",
        "Here it is:\n\n```text\nAnn: Hello.\nBob: Hi.\n```",
        '```json\n["Ann: Hello.", "Bob: Hi."]\n```',
        '[{"Ann": "Hello."}, {"Bob": "Hi."}]',
        '{"scenes": [{"lines": [["Ann", "Hello."]]}, {"lines": [["Bob", "Hi."]]}]}',
        '[{"role": "Ann", "content": "Hello."}, '
        '{"role": "Bob", "content": [{"type": "text", "text": "Hi."}]}]',
    ],
)
def test_only_peoples_words_are_said_and_each_by_its_own_speaker(text):
    assert said(text) == BOTH


@pytest.mark.parametrize(
    ("text", "speakers"),
    [
        (SRT % ("Ann Lee: Hello.", "bob's phone: Hi."), ["Ann Lee", "bob's phone"]),
        ("Ann Lee   0:03\nHello.\n\nRay, Bob   0:09\nHi.", ["Ann Lee", "Ray, Bob"]),
        ("ANN LEE, HOST: Hello.\n\nBOB: Hi.", ["ANN LEE", "BOB"]),
        ("Q. Name?\nA. Ann.\nTHE COURT: Go on.\nQ. Age?", ["Q", "A", "THE COURT", "Q"]),
        ("Enter two.\n\nBer. Who?\nFran. Me.\nBer. Ah!\nHor. Us.", ["Ber", "Fran", "Ber", "Hor"]),
        ("ANN  Who?\n\nBOB\nIt is I.\n\nANN  Ah!", ["ANN", "BOB", "ANN"]),
        ("Ann: Two tips:\n1. Grind: go fresh.\n2. Water: hot.\nBob: Yes.", ["Ann", "Bob"]),
        ("Smith, John: Hi.\nAnn: Yes.\nBob: No.", ["Smith, John", "Ann", "Bob"]),
        ('Ann "Who?"\nBob "Me."\nAnn "Ah!"', ["Ann", "Bob", "Ann"]),
        ("ANN. Who?\nBOB. My lord,\nI came and\nANN. Ah!", ["ANN", "BOB", "ANN"]),
        ("ANN\nWhy?\n\nBOB\nI know.\n\nWe all do.\n\nANN\nAh!", ["ANN", "BOB", "BOB", "ANN"]),
        (
            "INT. HALL\n\nANN\n\nWho?\n\nRain falls.\n\nBOB\n\nMe.\n\nANN\n\nAh!",
            ["ANN", "BOB", "ANN"],
        ),
        ("**INT. HALL**\n\n**ANN**\nWho?\n\nRain falls.\n\n**BOB**\nMe.", ["ANN", "BOB"]),
        ("Ann 0:01\nWhen?\n\nBob 0:05\nAt 10:30 I go.\n\nAnn 0:09\nAh!", ["Ann", "Bob", "Ann"]),
        ("[Excited] Hello!\n[calm] We rest.\n[Excited] Go!\n[calm] We sleep.", ["Narrator"] * 4),
        ("john: Hi.\nAnn: Hello.", ["john", "Ann"]),
        ("# Tea\n**Zoe\u0308:** Hi.\n**Bob:** Yes.", ["Zo\u00eb", "Bob"]),
        ("Ann 00:03:36 Hi.\nBob 00:03:47 yes.\nAnn 00:03:52 so", ["Ann", "Bob", "Ann"]),
        ("[CUT]\nI brew.\n\nYou wait.\n\nWe pour.\n\n[CUT]\nI sip.", ["Narrator"] * 4),
        ("Dear Ann,\n\nThank you.\n\nP.S.: Bring tea.", ["Narrator"] * 3),
        ("Two roads in a wood,\nAnd sorry I stood,\nAnd looked down one.", ["Narrator"]),
        ('{"segments": [{"id": 0, "seek": 0, "tokens": [1], "text": "Hi."}]}', ["Narrator"]),
    ],
)
def test_no_speaker_is_lost_or_made_up(text, speakers):
    assert [speaker for speaker, _ in said(text)] == speakers


def test_a_games_field_is_refused():
    with pytest.raises(CsmError, match="a template"):
        read_script("Ann: Hi, {name}!")
