"""Opens a Word or Excel file, which is a zip of XML files called parts, within a size budget.

Only the parts that are asked for are unpacked, so pictures cost nothing. The loaders of
python-docx and openpyxl aren't used, because they build every part before it can be counted.
"""

import io
import posixpath
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring
from xml.parsers import expat
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from csm_core import limits
from csm_core.errors import InputError
from csm_core.text.script.budget import Budget


class Relationship(NamedTuple):
    """A link from one part of the file to another."""

    kind: str  # such as "styles" or "worksheet"
    part: str


class Archive:
    """Parses the parts of a Word or Excel file, and charges the budget for each beforehand."""

    def __init__(self, data: bytes, name: str, budget: Budget) -> None:
        self._zip = ZipFile(io.BytesIO(data))
        self._name = name
        self._budget = budget
        self.parts = set(self._zip.namelist())

    def parse(self, part: str) -> Element:
        """Return the XML of a part, once it has been counted and checked."""
        xml = self._unpack(part)
        elements = xml.count(b"<") - xml.count(b"</")
        attributes = xml.count(b"=")
        self._budget.markup.charge(elements + attributes)
        _StructureCheck(self._name).run(xml)
        return fromstring(xml)

    def relationships(self, part: str) -> dict[str, Relationship]:
        """Return the parts that this part points to, by id. The part "" is the file itself."""
        folder, file_name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{file_name}.rels")
        if listing not in self.parts:
            return {}
        related = {}
        for entry in self.parse(listing):
            kind = posixpath.basename(entry.get("Type", ""))
            path = posixpath.normpath(posixpath.join("/", folder, entry.get("Target", "")))
            target = path.lstrip("/")
            if target in self.parts:
                related[entry.get("Id", "")] = Relationship(kind, target)
        return related

    def parse_related(self, relationships: dict[str, Relationship], kind: str) -> Element:
        """Parse the part of this kind, or return an empty element if there is none."""
        for relationship in relationships.values():
            if relationship.kind == kind:
                return self.parse(relationship.part)
        return Element(kind)

    def _unpack(self, part: str) -> bytes:
        entry = self._zip.getinfo(part)
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise BadZipFile("zipfile can't stop other kinds of compression at a size.")
        self._budget.xml_bytes.charge(entry.file_size)
        with self._zip.open(entry) as file:
            # Without a size, `read` would inflate all the data, even if the zip understates it.
            return file.read(entry.file_size)


class _StructureCheck:
    """Refuses XML that takes far more memory than its size suggests, without building it.

    A parser copies an entity or a namespace wherever it is used, and keeps each open element.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._depth = 0

    def run(self, xml: bytes) -> None:
        parser = expat.ParserCreate()
        parser.StartDoctypeDeclHandler = self._on_document_type
        parser.StartElementHandler = self._on_element_start
        parser.EndElementHandler = self._on_element_end
        parser.Parse(xml, True)

    def _on_document_type(self, *_: object) -> None:
        self._refuse("declares an XML document type or entities, which aren't read")

    def _on_element_start(self, _tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > limits.XML_DEPTH:
            self._refuse(f"has XML that is nested more than {limits.XML_DEPTH} deep")
        longest = limits.XML_NAMESPACE_CHARACTERS
        for attribute, value in attributes.items():
            if attribute.startswith("xmlns") and len(value) > longest:
                self._refuse(f"has an XML namespace of more than {longest} characters")

    def _on_element_end(self, _tag: str) -> None:
        self._depth -= 1

    def _refuse(self, problem: str) -> None:
        raise InputError(f"{self._name} {problem}. Paste the script into a new file.")
