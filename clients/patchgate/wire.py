"""Converts between the plain dataclasses that programs use and the protobuf messages of the same shape.

Fields are matched by name, so a new one is declared in the proto and in its dataclass, and nowhere else.
"""

from __future__ import annotations

import dataclasses
import typing
from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

M = TypeVar("M", bound=Message)
T = TypeVar("T")
_Convert = Callable[[Any], Any]


class _Field(typing.NamedTuple):
    name: str
    encode: _Convert | None
    decode: _Convert | None
    optional: bool
    """Unset in the message means None in the dataclass."""


def to_message(value: object, kind: type[M]) -> M:
    return kind(**_arguments(value, _fields(type(value), kind.DESCRIPTOR)))  # type: ignore[arg-type]


def from_message(message: Message, kind: type[T]) -> T:
    return _read(message, kind, _fields(kind, message.DESCRIPTOR))  # type: ignore[arg-type]


def _arguments(value: object, fields: list[_Field]) -> dict[str, Any]:
    arguments = {}
    for name, encode, _, _ in fields:
        item = getattr(value, name)
        arguments[name] = encode(item) if encode and item is not None else item
    return arguments


def _read(message: Message, kind: type[T], fields: list[_Field]) -> T:
    values = []
    for name, _, decode, optional in fields:
        item = getattr(message, name)
        values.append(None if optional and not message.HasField(name) else decode(item) if decode else item)
    return kind(*values)


@cache
def _fields(kind: type, descriptor: Any) -> list[_Field]:
    hints = typing.get_type_hints(kind)
    fields = []
    for field in dataclasses.fields(kind):
        hint, described = hints[field.name], descriptor.fields_by_name[field.name]
        optional = isinstance(hint, UnionType)
        if optional:
            (hint,) = set(typing.get_args(hint)) - {NoneType}
        fields.append(_Field(field.name, *_converters(hint, described), optional and described.has_presence))
    return fields


def _converters(hint: Any, described: FieldDescriptor) -> tuple[_Convert | None, _Convert | None]:
    if typing.get_origin(hint) is dict:
        return None, dict
    if typing.get_origin(hint) is tuple:
        encode, decode = _converters(typing.get_args(hint)[0], described)
        if encode is None or decode is None:
            return None, tuple
        return lambda items: list(map(encode, items)), lambda items: tuple(map(decode, items))
    if described.message_type is not None:
        fields = _fields(hint, described.message_type)
        return lambda value: _arguments(value, fields), lambda message: _read(message, hint, fields)
    if described.enum_type is not None:
        prefix = described.enum_type.values_by_number[0].name.removesuffix("UNSPECIFIED")
        numbers = {member: described.enum_type.values_by_name[prefix + member.name].number for member in hint}
        return numbers.__getitem__, {number: member for member, number in numbers.items()}.get
    return None, None
