"""Make matplotlib draw users' text as it is written."""

from __future__ import annotations

from functools import cache
from typing import Any


def literal(*texts: str) -> dict[str, Any]:
    """Text properties: no `$` maths, no TeX, and installed fonts for characters that the usual one lacks."""
    from matplotlib import font_manager, rcParams

    properties: dict[str, Any] = {"parse_math": False, "usetex": False}
    if wanted := {ord(char) for text in texts for char in text if not char.isascii()}:
        usual = font_manager.findfont(font_manager.FontProperties())
        families = list(rcParams["font.family"])
        wanted -= font_manager.get_font(usual).get_charmap().keys()
        for font in font_manager.fontManager.ttflist:
            if not wanted:
                break
            plain = font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
            if plain and (found := wanted & _characters(font.fname)):
                families.append(font.name)
                wanted -= found
        properties["fontfamily"] = families
    return properties


@cache
def _characters(path: str) -> frozenset[int]:
    from matplotlib import font_manager

    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # matplotlib's list of fonts outlives their files
        return frozenset()
