"""Names a function as its source does, from the symbols in its library's file."""

import contextlib
import functools
import os
import re
import sys

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

if sys.version_info >= (3, 11):
    from pycxxfilt import demangle
else:
    from cxxfilt import demangle

_SYMBOL = np.dtype(
    {
        "names": ["name", "info", "value"],
        "formats": ["<u4", "u1", "<u8"],
        "offsets": [0, 4, 8],
        "itemsize": 24,
    }
)
_FUNCTION = 2
_LONGEST_SYMBOL, _LONGEST_NAME = 8192, 160
_RUST_ESCAPES = {"$LT$": "<", "$GT$": ">", "$u20$": " ", "$RF$": "&", "$C$": ",", "..": "::"}
_RUST_ESCAPES |= {"$u7b$": "{", "$u7d$": "}", "$u5b$": "[", "$u5d$": "]", "$BP$": "*"}
_RUST_ESCAPES |= {"$LP$": "(", "$RP$": ")", "$u3b$": ";", "$u2b$": "+"}
_CLONE = re.compile(r"(\.(cold|isra|constprop|part|llvm|lto_priv|localalias)(\.\d+)?)+$")


def _without_nested(text: str, opening: str, closing: str) -> str:
    pattern = re.compile(
        rf"{re.escape(opening)}[^{re.escape(opening + closing)}]*{re.escape(closing)}"
    )
    while (shorter := pattern.sub("", text)) != text:
        text = shorter
    return text


def _of_rust(name: str) -> str:
    name = re.sub(r"::h[0-9a-f]{16}$", "", name)
    name = re.sub(r"(^|::)_\$", r"\1$", name)
    for escape, letter in _RUST_ESCAPES.items():
        name = name.replace(escape, letter)
    return name


def _of_cxx(name: str) -> str:
    """Drop a C++ name's return type, arguments and template arguments, which can fill a page."""
    name = name.replace("(anonymous namespace)::", "")
    operators = re.findall(r"operator(?:\(\)|[<>=-]+| [\w\[\]]+)", name)
    name = re.sub(r"operator(?:\(\)|[<>=-]+| [\w\[\]]+)", "\0", name)
    name = _without_nested(_without_nested(name, "<", ">"), "(", ")")
    words = re.sub(r"\[abi:\w+\]| (const|volatile|&&?)(?=$|::| )", "", name).split()
    return words[-1].replace("\0", operators[0] if operators else "") if words else ""


def readable(symbol: str) -> str:
    symbol, name = _CLONE.sub("", symbol), None
    with contextlib.suppress(Exception):  # A symbol that cannot be demangled stays as it is.
        name = demangle(symbol)
    if name and name != symbol:
        is_rust = symbol.startswith("_R") or re.search(r"17h[0-9a-f]{16}E$", symbol)
        symbol = (_of_rust(name) if is_rust else _of_cxx(name)) or name
    return symbol[:_LONGEST_NAME]


class _Table:
    def __init__(self, path: str) -> None:
        self._path = path
        with open(path, "rb") as file:
            elf = ELFFile(file)
            section = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
            if section is None:
                raise ELFError
            self._names_at = elf.get_section(section["sh_link"])["sh_offset"]
            symbols = np.frombuffer(section.data(), _SYMBOL)
        symbols = symbols[symbols["info"] & 15 == _FUNCTION]
        self._values, self._names = symbols["value"].copy(), symbols["name"].copy()

    def name_at(self, offset: int) -> str | None:
        for name in self._names[self._values == offset][-1:].tolist():
            with open(self._path, "rb") as file:
                text = os.pread(file.fileno(), _LONGEST_SYMBOL, self._names_at + name)
            return readable(text.partition(b"\0")[0].decode(errors="replace"))
        return None


_table_of = functools.lru_cache(maxsize=8)(_Table)


@functools.cache
def name_of_function(path: str, offset: int) -> str | None:
    """Name the function that begins at `offset`. Return None if the file is stripped or gone."""
    with contextlib.suppress(OSError, ELFError):
        return _table_of(path).name_at(offset)
    return None
