"""Reads the `params` of an operator, such as "{x, out: y, size: [m, n]}, scale".

params = form*
form   = "const"? name | "{" field* "}" | "[" form* "]"
field  = "const"? name (":" form)?

Commas count as spaces. A field alone stands for `field: field`.
"""

from __future__ import annotations

import keyword
import re


def read_params(text: object) -> tuple[tuple[object, ...], list[str]]:
    """Returns the forms that `_core.flatten` takes, and the names in the order of its leaves.
    Raises ValueError, with what was expected."""
    if not isinstance(text, str):
        raise ValueError('a str, such as "x, out, n"')
    parser = _Parser(text)
    return tuple(parser.read_forms(_END)), parser.names


_END, _CONST = "the end", "const "


class _Parser:
    def __init__(self, text: str) -> None:
        self.names: list[str] = []
        self._tokens = [_END, *reversed(re.findall(r"const (?= *\w)|\w+|[^\s,]", text))]

    def _accept(self, token: str) -> bool:
        return self._tokens[-1] == token and bool(self._tokens.pop())

    def _read_word(self, closer: str) -> str:
        word = self._tokens.pop()
        if not (word.isidentifier() and word.isascii()):
            wanted = f"a name or {closer}" if closer else "a name"
            raise ValueError(f"{wanted} in place of {word}; names have no types")
        return word

    def _add_name(self, name: str) -> None:
        if keyword.iskeyword(name) or name in self.names:
            why = "taken" if name in self.names else "a keyword of Python"
            raise ValueError(
                f"another name than {name}, which is {why}; rename a field as {{{name}: other}}"
            )
        self.names.append(name)

    def read_forms(self, closer: str) -> list[object]:
        forms = []
        while not self._accept(closer):
            forms.append(self._read_form(closer))
        return forms

    def _read_form(self, closer: str) -> object:
        if self._accept("{"):
            return self._read_fields()
        if self._accept("["):
            return self.read_forms("]")
        is_const = self._accept(_CONST)
        self._add_name(self._read_word(closer))
        return ... if is_const else None

    def _read_fields(self) -> dict[str, object]:
        fields: dict[str, object] = {}
        while not self._accept("}"):
            is_const = self._accept(_CONST)
            field = self._read_word("}")
            if field in fields:
                raise ValueError(f"the field {field} only once")
            if not self._accept(":"):
                self._tokens.append(field)
            self._tokens += [_CONST] * is_const
            fields[field] = self._read_form("")
        return fields
