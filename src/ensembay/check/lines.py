"""Find a field's line in a config. Protobuf's parser does not keep positions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

_TOKEN = re.compile(r"""#.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[][{}<>]|[^][{}<>\s:,;#"']+""")
_CLOSERS = ("}", ">", "]")


@dataclass
class _Node:
    line: int
    text: str = ""
    children: dict[str, list["_Node"]] = field(default_factory=lambda: defaultdict(list))


def line_of(text: str, path: Sequence[str | int]) -> int:
    """The line of a path such as ("input", 1, "dims"), or of as much of it as is written.

    A map's entry is named by its key. `text` must be a config that parses.
    """
    tokens = [
        _Node(number, token)
        for number, line in enumerate(text.split("\n"), start=1)
        for token in _TOKEN.findall(line)
        if token[0] != "#"
    ]
    nodes = [_message(_Node(1), tokens[::-1])]
    for part in path:
        if isinstance(part, int):
            found = nodes[part : part + 1]
        else:
            entries = [n for n in nodes if any(k.text[1:-1] == part for k in n.children["key"])]
            found = entries or nodes[0].children[part]
        if not found:
            break
        nodes = found
    return nodes[0].line


def _message(node: _Node, tokens: list[_Node]) -> _Node:
    """Read fields from the end of `tokens`, up to the brace that closes `node`."""
    while tokens and (name := tokens.pop()).text not in _CLOSERS:
        if name.text[0] in "\"'":  # the rest of a string that is written in parts
            continue
        values = node.children[name.text]
        if tokens[-1].text != "[":
            values.append(_value(tokens))
            continue
        tokens.pop()
        while tokens[-1].text != "]":
            values.append(_value(tokens))
        tokens.pop()
    return node


def _value(tokens: list[_Node]) -> _Node:
    node = tokens.pop()
    return _message(node, tokens) if node.text in ("{", "<") else node
