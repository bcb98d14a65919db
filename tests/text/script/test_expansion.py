"""A small file that stands for a huge one is refused before it is expanded."""

import io
import json
import struct
import tracemalloc
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import docx
import openpyxl
import pytest
from openpyxl.xml.constants import SHARED_STRINGS

from csm_core import CsmError
from csm_core.text.script.excel import EXCEL, RELATIONSHIP_ID
from csm_core.text.script.files import text_from_bytes
from csm_core.text.script.reader import read_script
from csm_core.text.script.word import WORD

CELLS = "more than 2,000,000 cells"
TEXT = "larger than 2 MB"
UNPACKED = "larger than 30 MB"
MARKUP = "more than 2,000,000 pieces of markup"
TABLES = "more than 5,000 tables or sheets"
BLOCKS = "more than 150,000 paragraphs and table cells"
HELLO = "<p><r><t>Ann: Hello.</t></r></p>"
ENTITIES = f'<!DOCTYPE any [<!ENTITY words "{"word " * 50}">]>'
TIMING = "00:00:01,000 --> 00:00:02,000"


def parts_of(document):
    document.save(file := io.BytesIO())
    with ZipFile(file) as archive:
        return {part: archive.read(part).decode("latin-1") for part in archive.namelist()}


def zipped(parts, compression=ZIP_DEFLATED):
    file = io.BytesIO()
    with ZipFile(file, "w", compression) as archive:
        for part, text in parts.items():
            archive.writestr(part, text.encode("latin-1"))
    return file.getvalue()


def word_parts(body, prolog=""):
    parts = parts_of(docx.Document())
    del parts["word/document.xml"]  # so that it comes last in the zip
    xml = f'{prolog}<document xmlns="{WORD[1:-1]}"><body>{body}</body></document>'
    return parts | {"word/document.xml": xml}


def word(body, prolog=""):
    return zipped(word_parts(body, prolog))


def word_with_another_part_name(body):
    parts = word_parts(body)
    parts["word/document.bin"] = parts.pop("word/document.xml")
    parts["word/_rels/document.bin.rels"] = parts.pop("word/_rels/document.xml.rels")
    for listing in ("_rels/.rels", "[Content_Types].xml"):
        parts[listing] = parts[listing].replace("document.xml", "document.bin")
    return zipped(parts)


def word_that_understates_its_size():
    data = bytearray(word(" " * 200_000_000))
    last_entry = data.rindex(b"PK\x01\x02")
    struct.pack_into("<I", data, last_entry + 24, 1000)  # its unpacked size
    return bytes(data)


def word_row(*texts):
    return "<tr>" + "".join(f"<tc><p><r><t>{text}</t></r></p></tc>" for text in texts) + "</tr>"


def in_tables(paragraph, depth):
    return "<tbl><tr><tc>" * depth + paragraph + "</tc></tr></tbl>" * depth


def in_text_boxes(paragraph, depth):
    opening = "<p><r><pict><txbxContent>" * depth
    closing = "</txbxContent></pict></r></p>" * depth
    return f"<tbl><tr><tc>{opening}{paragraph}{closing}</tc></tr></tbl>"


def workbook(rows, string="Ann", after="", sheets=1, prolog="", styles=None):
    """Build a workbook with one shared string, whose sheets all have the same part."""
    parts = parts_of(openpyxl.Workbook())
    namespace = f'xmlns="{EXCEL[1:-1]}"'
    relationships = RELATIONSHIP_ID[1:].partition("}")[0]
    listed = "".join(f'<sheet name="s{n}" sheetId="{n + 1}" r:id="rId1"/>' for n in range(sheets))
    parts["xl/workbook.xml"] = (
        f'<workbook {namespace} xmlns:r="{relationships}"><sheets>{listed}</sheets></workbook>'
    )
    parts["xl/worksheets/sheet1.xml"] = (
        f"<worksheet {namespace}><sheetData>{rows}</sheetData>{after}</worksheet>"
    )
    parts["xl/sharedStrings.xml"] = f"{prolog}<sst {namespace}><si><t>{string}</t></si></sst>"
    link = f'<Relationship Id="s" Type="{relationships}/sharedStrings" Target="sharedStrings.xml"/>'
    listing = "xl/_rels/workbook.xml.rels"
    parts[listing] = parts[listing].replace("</Relationships>", f"{link}</Relationships>")
    content_type = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{SHARED_STRINGS}"/>'
    types = "[Content_Types].xml"
    parts[types] = parts[types].replace("</Types>", f"{content_type}</Types>")
    if styles:
        parts["xl/styles.xml"] = f"<styleSheet {namespace}>{styles}</styleSheet>"
    return zipped(parts)


def shared_cell(column="A", row=1):
    return f'<row r="{row}"><c r="{column}{row}" t="s"><v>0</v></c></row>'


def number_rows(count):
    return "<row><c><v>1</v></c><c><v>2</v></c></row>" * count


def merged(reference, times=1):
    return "<mergeCells>" + f'<mergeCell ref="{reference}"/>' * times + "</mergeCells>"


def ragged_markdown(titles="|speaker|text"):
    return titles + "|a" * 254 + "|\n" + "|--" * 256 + "|\n" + "|a\n" * 250 + "\n"


def ragged_json():
    first = {"speaker": "Ann", "text": "Hi."} | {f"key {n}": 1 for n in range(98)}
    return json.dumps([first] + [{}] * 100_000)


#: For each case: what builds the file, what the refusal says, and the most megabytes it may take.
REFUSED = {
    "xlsx far corners": (lambda: workbook(shared_cell("XFD") + shared_cell("A", 2**20)), CELLS, 5),
    "xlsx far row": (lambda: workbook(shared_cell("A", 10**10)), CELLS, 5),
    "xlsx far column": (
        lambda: workbook("".join(shared_cell("XFD", row) for row in range(1, 2000))),
        CELLS,
        30,
    ),
    "xlsx shared string": (
        lambda: workbook('<row><c t="s"><v>0</v></c></row>' * 20_000, "word " * 6000),
        TEXT,
        30,
    ),
    "xlsx merged text": (
        lambda: workbook(shared_cell() + number_rows(499), "a" * 10**6, merged("A1:A500")),
        TEXT,
        20,
    ),
    "xlsx overlapping merges": (
        lambda: workbook(shared_cell("B") + shared_cell("A", 10**5), after=merged("C1:C99999", 99)),
        CELLS,
        5,
    ),
    "xlsx many sheets": (lambda: workbook(shared_cell(), sheets=20_000), TABLES, 30),
    "xlsx many tall sheets": (lambda: workbook(shared_cell("A", 10**4), sheets=4000), CELLS, 20),
    "xlsx one part for many sheets": (
        lambda: workbook(shared_cell() + " " * 10**6, sheets=4000),
        UNPACKED,
        20,
    ),
    "xlsx tiny cells": (lambda: workbook(f"<row>{'<c/>' * 3_000_000}</row>"), MARKUP, 40),
    "xlsx long row": (
        lambda: workbook(f"<row>{'<c/>' * 200_000}</row>"),
        "more than 100,000 XML elements",
        30,
    ),
    "xlsx tiny styles": (
        lambda: workbook(shared_cell(), styles=f"<cellXfs>{'<xf/>' * 3_000_000}</cellXfs>"),
        MARKUP,
        50,
    ),
    "xlsx entities": (
        lambda: workbook(shared_cell(), "&words;" * 500_000, prolog=ENTITIES),
        "entities",
        20,
    ),
    "docx ragged table": (
        lambda: word(f"<tbl>{word_row('speaker', 'text', *[''] * 9000)}{'<tr/>' * 90_000}</tbl>"),
        CELLS,
        40,
    ),
    "docx tiny elements": (lambda: word("<p/>" * 5_000_000), MARKUP, 60),
    "docx tiny elements in a .bin": (
        lambda: word_with_another_part_name("<p/>" * 5_000_000),
        MARKUP,
        60,
    ),
    "docx large .bin": (lambda: word_with_another_part_name("<p/>" * 14_000_000), UNPACKED, 5),
    "docx attributes": (lambda: word('<p a="" b="" c="" d=""/>' * 10**6), MARKUP, 70),
    "docx long text": (lambda: word(f"<tbl>{word_row('so ' * 3_000_000)}</tbl>"), TEXT, 60),
    "docx entities": (lambda: word(HELLO + "&words;" * 500_000, ENTITIES), "entities", 20),
    "docx long namespace": (
        lambda: word(
            f'<sdt xmlns="{"a" * 10**5}">{"".join(f"<a{n}/>" for n in range(9000))}</sdt>'
        ),
        "namespace of more than 200 characters",
        5,
    ),
    "docx understated size": (word_that_understates_its_size, "is damaged", 5),
    "docx deep tables": (lambda: word(in_tables(HELLO, 300_000)), "more than 256 deep", 30),
    "docx bzip2": (lambda: zipped(word_parts(HELLO), ZIP_BZIP2), "is damaged", 5),
    "rtf groups": (lambda: "{\\rtf1 " + "{" * 10_000_000, MARKUP, 30),
    "ragged csv": (lambda: "speaker,text" + "," * 1900 + "\nAnn,Hi." * 50_000, CELLS, 40),
    "ragged tsv": (lambda: "speaker\ttext" + "\t" * 1900 + "\nAnn\tHi." * 50_000, CELLS, 40),
    "csv headers": (lambda: "speaker,text\n" * 6000, TABLES, 10),
    "ragged markdown": (lambda: ragged_markdown() * 40, BLOCKS, 200),
    "ragged markdown under a heading": (
        lambda: "# Tea\n" + ragged_markdown("|a|b").replace("--", "-").replace("|\n", "\n") * 40,
        BLOCKS,
        200,
    ),
    "ragged json": (ragged_json, CELLS, 50),
    "nested json": (lambda: '[{"text": ' + "[" * 10**6, "isn't valid JSON", 30),
    "name above many lines": (
        lambda: f'"{"Ann" * 100_000}": Hello.\n\n' + "Yes, it is.\n\n" * 2000,
        "may have 80 characters",
        10,
    ),
    "notes below one name": (
        lambda: "Bob: Hi.\nAnn:\n" + "(very softly)\n" * 2000 + "Hello.",
        "may have 5,000 characters",
        5,
    ),
    "voice above many captions": (
        lambda: f"WEBVTT\n\n{TIMING}\n<v {'A' * 200}>Hi.\n\n" + f"{TIMING}\nYes.\n\n" * 2000,
        "may have 80 characters",
        10,
    ),
}

#: These files look like those above, but hold one short line.
READ = {
    "docx nested tables": lambda: word(in_tables(HELLO, 80)),
    "docx nested text boxes": lambda: word(in_text_boxes(HELLO, 50)),
    "docx unread part": lambda: zipped(
        word_parts(HELLO) | {"word/settings.xml": f"<a>{'<a/>' * 5_000_000}</a>"}
    ),
    "xlsx far empty cell": lambda: workbook(
        shared_cell() + '<row r="1048576"><c r="XFD1048576"/></row>', "Ann: Hello."
    ),
    "xlsx whole sheet merged": lambda: workbook(
        shared_cell(), "Ann: Hello.", merged("A1:XFD1048576") + merged("A1:A1048576")
    ),
    "rtf unfinished fonts": lambda: (
        "{\\rtf1{\\fonttbl" + "\\f1\\fcharset0 " * 2000 + "}Ann: Hello.}"
    ),
    "rtf unfinished links": lambda: (
        "{\\rtf1 Ann: Hello." + '{\\field{\\*\\fldinst{HYPERLINK "a" } } }' * 2000 + "}"
    ),
}


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


@pytest.fixture
def peak_megabytes():
    """Give a function that returns the peak of memory since it was last called."""

    def peak():
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.clear_traces()
        return megabytes

    tracemalloc.start()
    yield peak
    tracemalloc.stop()


@pytest.mark.parametrize("case", REFUSED)
def test_a_file_that_stands_for_too_much_is_refused_in_little_memory(case, peak_megabytes):
    build, message, most_megabytes = REFUSED[case]
    data = as_bytes(build())
    peak_megabytes()
    with pytest.raises(CsmError, match=message):
        read_script(text_from_bytes(data, "play"))
    assert peak_megabytes() < most_megabytes


@pytest.mark.parametrize("case", READ)
def test_a_file_that_is_really_small_is_read(case, peak_megabytes):
    data = as_bytes(READ[case]())
    peak_megabytes()
    script = read_script(text_from_bytes(data, "play"))
    assert [(cue.speaker, cue.text) for cue in script.cues] == [("Ann", "Hello.")]
    assert peak_megabytes() < 20


@pytest.mark.parametrize("kind", ["docx", "xlsx"])
def test_a_table_of_as_many_turns_as_a_script_may_have_is_within_the_budget(kind):
    rows = [["speaker", "text", *["scene"] * 10]]
    rows += [["Ann", f"This is line {number}.", *["kitchen"] * 10] for number in range(5000)]
    if kind == "docx":
        data = word(f"<tbl>{''.join(word_row(*row) for row in rows)}</tbl>")
    else:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        data = zipped(parts_of(book))
    assert len(read_script(text_from_bytes(data, "play")).cues) == 5000
