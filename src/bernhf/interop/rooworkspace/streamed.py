"""The objects inside one key of a ROOT file, decoded member by member when they are asked for.

ROOT writes an object as a byte count, a class version and then its members, in the order that the
file's streamer for that version lists. A pointer is either the object itself, after its class
name, or the offset at which it was written before. So any member can be reached by skipping, and
a workspace of thousands of histograms costs only those that are read.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

#: ROOT's codes for the types of members, with the formats of the plain numbers.
_NUMBERS = {1: "b", 2: "h", 3: "i", 4: "q", 5: "f", 6: "i", 8: "d", 11: "B", 12: "H", 13: "I"}
_NUMBERS |= {14: "Q", 15: "I", 16: "q", 17: "Q", 18: "?"}
_FORMATS = {code: struct.Struct(f">{letter}") for code, letter in _NUMBERS.items()}
_FIXED_ARRAY, _COUNTED_ARRAY = 20, 40  # added to the code of a number
_BASE, _INT, _DOUBLE, _TSTRING, _POINTER = 0, 3, 8, 65, 64
_POINTERS = (_POINTER, 69)
_EMBEDDED = (61, 62, 63, 66, 67, 68)

_HAS_COUNT, _NEW_CLASS, _KNOWN_CLASS = 0x4000_0000, 0xFFFF_FFFF, 0x8000_0000
#: Offsets are stored with this added, so that 0 and 1 are free for other uses.
_OFFSET_SHIFT = 2
_IS_REFERENCED = 1 << 4
_LONG_STRING = 255
_LONGEST_CLASS_NAME = 1024
_MOST_BASES = 20

_word, _short = struct.Struct(">I").unpack_from, struct.Struct(">h").unpack_from


class DamageError(Exception):
    """The bytes are not what their streamers describe."""


class Member(NamedTuple):
    """One entry of a streamer. `length` is that of a fixed array, and `counter` holds another's."""

    name: str
    code: int
    type_name: str = ""
    length: int = 0
    counter: str = ""


#: These classes write themselves by hand, so a file may have no streamer for them, or a wrong one.
_BY_HAND = {
    "TNamed": [Member("TObject", _BASE), Member("fName", _TSTRING), Member("fTitle", _TSTRING)],
    "RooRealVar": [
        Member("RooAbsRealLValue", _BASE),
        *(Member(name, _DOUBLE) for name in ("_error", "_asymErrLo", "_asymErrHi")),
        Member("_binning", _POINTER),
    ],
    "RooCategory": [Member("RooAbsCategoryLValue", _BASE)],
    "RooAbsRealLValue": [Member("RooAbsReal", _BASE)],
    "RooAbsCategoryLValue": [Member("RooAbsCategory", _BASE)],
}


class Buffer:
    """A key's bytes, from the start of its header, and the streamers by class and version."""

    def __init__(self, content: bytes, streamers: Mapping[str, Mapping[int, Sequence[Member]]]):
        self.content, self._streamers = content, streamers
        self._declared: dict[str, frozenset[str]] = {}
        self._routes: dict[tuple[str, int, str], Sequence[Member]] = {}
        self._class_names: dict[int, str] = {}

    def declared(self, kind: str, depth: int = 0) -> frozenset[str]:
        """Return the members and base classes that any version of a class has, at any depth."""
        if kind not in self._declared:
            if depth > _MOST_BASES:
                raise DamageError(f"class {kind!r} derives from itself")
            versions = (
                [_BY_HAND[kind]] if kind in _BY_HAND else self._streamers.get(kind, {}).values()
            )
            members = [member for version in versions for member in version]
            bases = (self.declared(m.name, depth + 1) for m in members if m.code == _BASE)
            self._declared[kind] = frozenset(m.name for m in members).union(*bases)
        return self._declared[kind]

    def _route(self, kind: str, version: int, name: str) -> Sequence[Member]:
        """Return a class's members up to one of a name, or up to the base that has it, if any."""
        versions = self._streamers.get(kind, {})
        if version <= 0 and len(versions) == 1:  # a checksum stands in for the version
            (version,) = versions
        if kind not in _BY_HAND and version not in versions:
            raise DamageError(f"the file does not describe version {version} of class {kind!r}")
        members = _BY_HAND.get(kind) or versions[version]
        # A class may declare a member again, and its own then hides that of its base.
        places = [i for i, member in enumerate(members) if member.name == name]
        places += [
            i for i, m in enumerate(members) if m.code == _BASE and name in self.declared(m.name)
        ]
        return members[: places[0] + 1] if places else ()

    def locate(self, kind: str, at: int, name: str) -> tuple[Member, int, dict[str, int]] | None:
        """Find a member. Also return the offsets of those before it, which may hold its count."""
        while True:
            (version,) = _short(self.content, at + 4)
            if (key := (kind, version, name)) not in self._routes:
                self._routes[key] = self._route(*key)
            if not (route := self._routes[key]):
                return None
            at += 6 if version > 0 else 10
            offsets: dict[str, int] = {}
            for member in route[:-1]:
                offsets[member.name] = at
                at = self._after(member, at, offsets)
            if (kind := route[-1].name) == name:
                return route[-1], at, offsets

    def _end(self, at: int) -> int:
        (count,) = _word(self.content, at)
        end = at + 4 + (count ^ _HAS_COUNT)
        if not count & _HAS_COUNT or end > len(self.content):
            raise DamageError(f"the byte count at offset {at} is wrong")
        return end

    def _after_tobject(self, at: int) -> int:
        return at + (12 if _word(self.content, at + 6)[0] & _IS_REFERENCED else 10)

    def _after(self, member: Member, at: int, offsets: Mapping[str, int]) -> int:
        code = member.code
        if code in _FORMATS:
            return at + _FORMATS[code].size * (member.length or 1)
        if code == _BASE:
            return self._after_tobject(at) if member.name == "TObject" else self._end(at)
        if code == _TSTRING:
            return self.string(at)[1]
        if code in _POINTERS:
            return self._end(at) if _word(self.content, at)[0] & _HAS_COUNT else at + 4
        if member.type_name == "RooLinkedList":
            return self._linked_list(at)[1]
        if member.type_name == "TArrayD":
            return at + 4 + self._array(_DOUBLE, at + 4, self._size(at)).nbytes
        if code - _COUNTED_ARRAY in _FORMATS:
            return at + 1 + self.read(member, at, offsets).nbytes
        return self._end(at)

    def _size(self, at: int) -> int:
        (size,) = _word(self.content, at)
        if size > len(self.content):
            raise DamageError(f"the length at offset {at} is wrong")
        return size

    def _array(self, code: int, at: int, size: int) -> np.ndarray:
        return np.frombuffer(self.content, _FORMATS[code].format, size, at)

    def string(self, at: int) -> tuple[str, int]:
        """Return a string, and the offset after it."""
        size, at = self.content[at], at + 1
        if size == _LONG_STRING:
            size, at = self._size(at), at + 4
        return self.content[at : at + size].decode(errors="replace"), at + size

    def _pointer(self, at: int) -> tuple["Streamed | None", int]:
        (word,) = _word(self.content, at)
        if not word:
            return None, at + 4
        after = self._end(at) if word & _HAS_COUNT else at + 4
        if not word & _HAS_COUNT:
            if word < _OFFSET_SHIFT:
                raise DamageError(f"the pointer at offset {at} is wrong")
            self._end(at := word - _OFFSET_SHIFT)
        (tag,) = _word(self.content, at + 4)
        if tag == _NEW_CLASS:
            kind = self._class_name(at + 8)
            return Streamed(self, kind, at + 9 + len(kind)), after
        return Streamed(
            self, self._class_name((tag ^ _KNOWN_CLASS) - _OFFSET_SHIFT + 4), at + 8
        ), after

    def _class_name(self, at: int) -> str:
        if at not in self._class_names:
            end = self.content.index(0, at, at + _LONGEST_CLASS_NAME)
            self._class_names[at] = self.content[at:end].decode("ascii")
        return self._class_names[at]

    def _pointers(self, at: int) -> tuple[list["Streamed"], int]:
        size, at, objects = self._size(at), at + 4, []
        for _ in range(size):
            target, at = self._pointer(at)
            if target is None:
                raise DamageError(f"a list has an empty place at offset {at}")
            objects.append(target)
        return objects, at

    def _linked_list(self, at: int) -> tuple[list["Streamed"], int]:
        (version,) = _short(self.content, at)
        objects, at = self._pointers(self._after_tobject(at + 2))
        return objects, self.string(at)[1] if version in (2, 3) else at

    def _container(self, type_name: str, at: int) -> Any:
        """Return a container of the standard library, which follows a byte count and a version."""
        at += 6
        if type_name == "vector<pair<double,double> >":  # a version, all firsts, and all seconds
            at += 2 if _short(self.content, at)[0] > 0 else 6
            return self._array(_DOUBLE, at + 4, 2 * self._size(at)).reshape(2, -1).T
        if type_name == "string":
            return self.string(at)[0]
        if type_name in ("vector<double>", "vector<int>"):
            return self._array(_DOUBLE if "double" in type_name else _INT, at + 4, self._size(at))
        if type_name.startswith("vector<") and type_name.endswith("*>"):
            return self._pointers(at)[0]
        if type_name != "set<string>":
            raise DamageError(f"a member is a {type_name}, which was not expected")
        size, at, strings = self._size(at), at + 4, []
        for _ in range(size):
            text, at = self.string(at)
            strings.append(text)
        return strings

    def read(self, member: Member, at: int, offsets: Mapping[str, int]) -> Any:
        """Return the value of a member that `locate` has found."""
        code = member.code
        if code in _FORMATS and member.length:
            return self._array(code, at, member.length)
        if code in _FORMATS:
            return _FORMATS[code].unpack_from(self.content, at)[0]
        if code - _COUNTED_ARRAY in _FORMATS:  # a flag says whether the array exists
            size = self._size(offsets[member.counter]) if self.content[at] else 0
            return self._array(code - _COUNTED_ARRAY, at + 1, size)
        if code == _TSTRING:
            return self.string(at)[0]
        if code in _POINTERS:
            return self._pointer(at)[0]
        if member.type_name == "RooLinkedList":
            return self._linked_list(at)[0]
        if member.type_name == "TArrayD":
            return self._array(_DOUBLE, at + 4, self._size(at))
        if code in _EMBEDDED:
            return Streamed(self, member.type_name.rstrip("*"), at)
        return self._container(member.type_name, at)


class Streamed(NamedTuple):
    """An object of some class, at an offset."""

    buffer: Buffer
    kind: str
    offset: int

    def get(self, name: str, default: Any = None) -> Any:
        """Return a member, or a default if this version of the class has none of that name."""
        try:
            place = self.buffer.locate(self.kind, self.offset, name)
            return default if place is None else self.buffer.read(*place)
        except (struct.error, IndexError, KeyError, ValueError) as error:
            raise DamageError(f"{name!r} of a {self.kind!r} cannot be decoded") from error

    def member(self, name: str, *types: type) -> Any:
        """Return a member that must exist, and be of one of some types."""
        if not isinstance(value := self.get(name), types):
            raise DamageError(f"a {self.kind!r} has no proper member {name!r}")
        return value

    def derives_from(self, base: str) -> bool:
        """Say whether the object is of a class, or of one derived from it."""
        return self.kind == base or base in self.buffer.declared(self.kind)


def members_of(streamer: Any) -> list[Member]:
    """Return what one of uproot's streamers lists."""
    members = []
    for element in streamer.elements:
        code, type_name = int(element.member("fType")), str(element.member("fTypeName"))
        if type_name == "BASE":
            code = _BASE
        elif code - _FIXED_ARRAY in _FORMATS:
            code -= _FIXED_ARRAY
        count = element.member("fCountName", none_if_missing=True) or ""
        length = max(int(element.member("fArrayLength")), 0)
        members.append(Member(str(element.name), code, type_name, length, str(count)))
    return members
