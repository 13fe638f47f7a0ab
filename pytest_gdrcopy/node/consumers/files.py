"""What a consumer's files say of it. They are read, and never loaded."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from pytest_gdrcopy.gdr.abi import FUNCTIONS
from pytest_gdrcopy.results.consumers import InstalledConsumer, OwnLibrary

from .places import library_path
from .programs import CONSUMERS, INFO, PIN_V2

_BIND_NOW, _NOW = 0x8, 0x1  # in DT_FLAGS and DT_FLAGS_1
_CHECKS_HEADERS = b"built for v%d.%d but loaded", b"library version is not compatible with gdrapi.h"
_log = logging.getLogger(__name__)


@dataclass
class _Elf:
    path: Path
    strings: bytes  # its constants: under a megabyte, even in NCCL's 300
    links: list[str]  # the libgdrapi that it is linked against, if any
    imports: list[str]  # the functions of libgdrapi
    exports: list[str]
    binds_now: bool
    rpath: list[str]
    runpath: list[str]


def read_consumer(name: str, path: Path) -> InstalledConsumer | None:
    """None if the file is not that program's, after all."""
    program = CONSUMERS[name]
    if not (main := _read(path)) or program.mark not in main.strings:
        return None
    versions = set(re.findall(program.version, main.strings))
    copy = InstalledConsumer(name, str(path), versions.pop().decode() if len(versions) == 1 else None)
    folders = dict.fromkeys([path.parent, path.resolve().parent])
    plugins = sorted(
        {file.resolve() for folder in folders for pattern in program.plugins for file in folder.glob(pattern)}
    )
    users = [elf for elf in (map(_read, plugins) if program.plugins else [main]) if elf and _names_in(elf, name)]
    if users:
        _describe_use(copy, users)
    return copy


def _names_in(elf: _Elf, program: str) -> list[str]:
    return elf.links or [name for name in CONSUMERS[program].loads if f"{name}\0".encode() in elf.strings]


def _describe_use(copy: InstalledConsumer, users: list[_Elf]) -> None:
    first = users[0]
    copy.loads = _names_in(first, copy.name)
    if first.links:
        copy.binding, copy.calls = "now" if first.binds_now else "lazy", first.imports
    else:  # a linker may keep a name only as the tail of a longer string
        copy.calls = [call for call in FUNCTIONS if any(f"{call}\0".encode() in elf.strings for elf in users)]
    copy.knows_dmabuf = any(b"GDRCOPY_USE_INTERNAL_DMABUF" in elf.strings for elf in users)
    copy.checks_headers = any(words in elf.strings for elf in users for words in _CHECKS_HEADERS)
    copy.own_library = _own_library(first, copy.loads)


def _own_library(user: _Elf, names: list[str]) -> OwnLibrary | None:
    """The loader tries RPATH, LD_LIBRARY_PATH, RUNPATH, and then its cache. A RUNPATH turns the RPATH off."""
    for name in names:
        if user.runpath and any(os.path.isfile(f"{folder}/{name}") for folder in library_path()):
            return None
        for folder in user.runpath or user.rpath:
            path = Path(re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: str(user.path.parent), folder), name).resolve()
            if elf := _read(path):
                in_name = re.search(r"\.so\.2\.([0-9]+)$", path.name)
                least = "2.5" if PIN_V2 in elf.exports else "2.4" if INFO in elf.exports else "2.3"
                return OwnLibrary(str(path), f"2.{in_name[1]}" if in_name else least, elf.exports)
    return None


def _read(path: Path) -> _Elf | None:
    try:
        if path.is_file():  # opening a pipe would never end
            with path.open("rb") as file:
                return _parse(path, ELFFile(file))
    except (OSError, ELFError, ValueError, OverflowError, MemoryError) as error:
        _log.debug("%s is not read: %s", path, error)
    return None


def _parse(path: Path, elf: ELFFile) -> _Elf | None:
    sections = {section.name: section for section in elf.iter_sections()}
    dynamic, symbols = sections.get(".dynamic"), sections.get(".dynsym")
    if elf.elfclass != 64 or not isinstance(dynamic, DynamicSection) or not isinstance(symbols, SymbolTableSection):
        return None
    tags = [(tag["d_tag"], tag) for tag in dynamic.iter_tags()]
    flags = {kind: tag["d_val"] for kind, tag in tags}

    def texts(kind: str) -> list[str]:
        return [
            part for its_kind, tag in tags if its_kind == f"DT_{kind.upper()}" for part in getattr(tag, kind).split(":")
        ]

    links = [name for name in texts("needed") if name.startswith("libgdrapi")]
    ours = []
    if links or path.name.startswith("libgdrapi"):  # symbols are slow to parse, and a large library has thousands
        ours = [symbol for symbol in symbols.iter_symbols() if symbol.name.startswith("gdr_")]
    return _Elf(
        path,
        sections[".rodata"].data() if ".rodata" in sections else b"",
        links,
        imports=sorted(s.name for s in ours if s["st_shndx"] == "SHN_UNDEF" and s["st_info"]["bind"] != "STB_WEAK"),
        exports=sorted(s.name for s in ours if s["st_shndx"] != "SHN_UNDEF"),
        binds_now=bool(
            "DT_BIND_NOW" in flags or flags.get("DT_FLAGS", 0) & _BIND_NOW or flags.get("DT_FLAGS_1", 0) & _NOW
        ),
        rpath=texts("rpath"),
        runpath=texts("runpath"),
    )
