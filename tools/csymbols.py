# SPDX-License-Identifier: GPL-2.0
"""The functions, function-like macros and variables that a C file defines, and the names it uses.

The text is read as it stands, without a preprocessor, so every branch of an #if counts.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\\n])+'""",
                                re.DOTALL)
DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|.)*", re.MULTILINE)
MACRO = re.compile(r"\s*#\s*define\s+(\w+)(\([^)]*\))?")
ATTRIBUTE = re.compile(r"\b(?:__(?:attribute__|printf|aligned|section|acquires|releases|must_hold)"
                       r"\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
                       r"|_+(?:read_mostly|ro_after_init|initdata|initconst|packed|maybe_unused"
                       r"|cacheline_aligned\w*)\b)")
TAG = re.compile(r"\b(?:struct|union|enum)\b\s*\w*")
TYPE_BODY = re.compile(TAG.pattern + r"\s*\{")
FIELD = re.compile(r"(?:\.|->)\s*\w+")
NAME = re.compile(r"\b[A-Za-z_]\w*")
# The kernel's macros that define a variable or a tracepoint, which is the group.
DEFINERS = {
    re.compile(r"\bDEFINE_PER_CPU\w*\([^,]*,\s*(\w+)"): "{}",
    re.compile(r"\bDEFINE_EVENT\w*\([^,]*,\s*(\w+)"): "trace_{}",
    re.compile(r"\bTRACE_EVENT\w*\(\s*(\w+)"): "trace_{}",
    re.compile(r"\b(?:DEFINE_\w+|DECLARE_\w+|[A-Z_]+_HEAD)\(\s*(\w+)"): "{}",
}
# Once brackets are emptied, the name is what precedes the first of them, or else the end.
DECLARATOR = re.compile(r"(\w+)\s*(?:([(\[=;])|$)")
FUNCTION_POINTER = re.compile(r"[^(={]*\(\s*\*(?:\s*const\b)?\s*(\w+)")


@dataclass
class Symbols:
    # Each name, and whether it is static or a macro.
    defined: dict[str, bool] = field(default_factory=dict)
    # Each name with its line. Tags, fields and the names being declared are left out.
    used: list[tuple[str, int]] = field(default_factory=list)


def _spaces(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _without(pattern: re.Pattern[str], text: str) -> str:
    """Like everything that is blanked here, it leaves the rest in its place."""
    return pattern.sub(lambda match: _spaces(match[0]), text)


def _blank(text: str, start: int, end: int) -> str:
    return text[:start] + _spaces(text[start:end]) + text[end:]


def _outline(text: str) -> str:
    """The text with nothing inside its brackets."""
    kept, depth = [], 0
    for character in text:
        depth -= character in ")]}"
        kept.append(" " if depth else character)
        depth += character in "([{"
    return "".join(kept)


def _without_members(code: str) -> str:
    """In the body of a type, only a call of a macro can be a use."""
    outline = _outline(code)
    for body in TYPE_BODY.finditer(outline):
        start, end = body.end(), outline.index("}", body.end())
        code = code[:start] + _without(re.compile(r"\b\w+\b(?!\()"), code[start:end]) + code[end:]
    return code


def _declared(statement: str) -> Iterator[tuple[str, int, bool]]:
    """Each name that a top-level statement declares, its place, and whether it is defined here."""
    outline = _outline(statement)
    if re.search(r"\btypedef\b", outline):
        return
    for definer, name in DEFINERS.items():
        if (match := definer.search(statement)) and outline[match.start()] != " ":
            yield name.format(match[1]), match.start(1), True
            return
    is_extern = bool(re.search(r"\bextern\b", outline))
    if match := FUNCTION_POINTER.match(statement):
        yield match[1], match.start(1), not is_extern
        return
    for part in re.finditer(r"[^,]+", _without(TAG, outline)):
        if match := DECLARATOR.search(part.string, part.start(), part.end()):
            if match[2] != "(":
                yield match[1], match.start(), not is_extern
            elif outline[:match.start()].strip():  # Without a type, it is the call of a macro.
                yield match[1], match.start(), outline.endswith("}")


def _statements(code: str) -> Iterator[tuple[int, str]]:
    start = 0
    for end in re.finditer(r";|\)\s*\{\s*\}", _outline(code)):
        yield start, code[start:end.end()]
        start = end.end()


def _uses(text: str, first_line: int = 1) -> Iterator[tuple[str, int]]:
    lines = _without(FIELD, _without(TAG, text)).split("\n")
    for number, line in enumerate(lines, first_line):
        for name in NAME.findall(line):
            yield name, number


def _scan_macros(text: str, symbols: Symbols) -> None:
    for directive in DIRECTIVE.finditer(text):
        if macro := MACRO.match(directive[0]):
            if macro[2]:
                symbols.defined[macro[1]] = True
            parameters = NAME.findall(macro[2] or "")
            uses = _uses(_blank(directive[0], 0, macro.end()),
                         text.count("\n", 0, directive.start()) + 1)
            symbols.used += [use for use in uses if use[0] not in parameters]


def scan(source: str) -> Symbols:
    symbols = Symbols()
    text = _without(COMMENT_OR_LITERAL, source)
    _scan_macros(text, symbols)
    code = _without(ATTRIBUTE, _without(DIRECTIVE, text))
    for start, statement in list(_statements(code)):
        for name, place, is_definition in _declared(statement):
            if is_definition:
                symbols.defined[name] = bool(re.search(r"\bstatic\b", statement[:place]))
            # Not len(name): a tracepoint is written without its prefix.
            written = re.split(r"\W", statement[place:], maxsplit=1)[0]
            code = _blank(code, start + place, start + place + len(written))
    symbols.used += _uses(_without_members(code))
    return symbols
