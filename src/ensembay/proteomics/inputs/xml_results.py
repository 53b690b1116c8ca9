"""Stream a pepXML or mzIdentML file.

pyteomics reads both, but looks their schemas and vocabularies up on the network and gives no line
numbers. psm_utils, on top of it, reads about 50 rows a second and drops fixed modifications.
"""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from lxml import etree

from ensembay.errors import InputError

Element = Any  # lxml has no type hints


class Declared(NamedTuple):
    """A fixed modification in a search's settings."""

    tag: str
    residues: str = ""  # empty for any
    end: str = ""  # n or c
    of_protein: bool = False

    def positions(self, sequence: str, protein_ends: str) -> list[int]:
        if not self.end:
            return [at for at, letter in enumerate(sequence, 1) if letter in self.residues]
        if self.of_protein and self.end not in protein_ends:
            return []
        at = 1 if self.end == "n" else len(sequence)
        if self.residues:
            return [at] * (sequence[at - 1 : at] in self.residues)
        return [0 if self.end == "n" else at + 1]


def elements(file: IO[bytes], root: str, names: tuple[str, ...]) -> Iterator[tuple[str, Element]]:
    """Each whole element with one of these names. It is dropped once the next is asked for."""
    tags = [f"{{*}}{name}" for name in (root, *names)]
    is_seen = False
    try:
        for _, element in etree.iterparse(file, tag=tags, resolve_entities=False, no_network=True):
            name = element.tag.rpartition("}")[2]
            is_seen |= name == root
            yield name, element
            element.clear()
            while element.getparent() is not None and element.getprevious() is not None:
                del element.getparent()[0]
    except etree.XMLSyntaxError as error:
        raise InputError(f"it is not whole XML: {error.msg}", fix="is it cut short?") from error
    if not is_seen:
        raise InputError(f"it has no <{root}>, so it is no search result of this format")


def spelled(sequence: str, tags: list[tuple[int, str]]) -> str:
    """ProForma. Position 0 is the N-terminus."""
    marks = [""] * (len(sequence) + 2)
    for position, tag in tags:
        if not 0 <= position < len(marks):
            raise InputError(f"{sequence} has no position {position} for {tag}")
        marks[position] += f"[{tag}]"
    start, *inner, end = marks
    body = "".join(map(str.__add__, sequence, inner))
    return f"{start}{'-' * bool(start)}{body}{'-' * bool(end)}{end}"


def unwritten(
    rules: list[Declared], sequence: str, tags: list[tuple[int, str]], protein_ends: str
) -> tuple[tuple[int, str], ...]:
    """The declared modifications whose positions the match leaves bare."""
    found = {at: rule.tag for rule in rules for at in rule.positions(sequence, protein_ends)}
    return tuple(sorted(pair for pair in found.items() if pair[0] not in dict(tags)))


def attribute(element: Element, name: str) -> float:
    try:
        value = float(element.get(name, ""))
    except ValueError:
        value = float("nan")
    if not abs(value) < 1e6:
        raise InputError(f"the {name} on line {element.sourceline} is not a number")
    return value
