"""Matches the names that users give, such as "All-Reduce", with the header's constants."""

from collections.abc import Mapping

from coterie._errors import refusal


def fold(name: str) -> str:
    """Makes "All-Reduce" and "all_reduce" the same word."""
    return "".join(name.lower().replace("-", "").replace("_", "").split())


def look_up(family: str, members: Mapping[str, int], name: object) -> int:
    for member, value in members.items():
        if fold(member) == fold(str(name)):
            return value
    raise refusal(f"{name!r} is no {family}; there are {', '.join(members)}")
