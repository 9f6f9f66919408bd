"""Numbers and lists as people type them. What has one meaning is taken, and what has two is refused."""

import re

from explorer.errors import UserError

MAX_ITEMS = 1000
_THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:MARK\d{3})+"
_DECIMAL_COMMA = r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?"


def may_be_thousands(text: str, mark: str) -> bool:
    return bool(re.fullmatch(_THOUSANDS.replace("MARK", re.escape(mark)), text))


def number(text: str) -> str:
    """Return text in the form that `float` reads. What is no number comes back as it was, for its setting to refuse."""
    text = text.strip().replace("−", "-")
    if may_be_thousands(text, ","):
        raise UserError(
            f"The comma in '{text[:40]}' could mark decimals or thousands. Write a decimal point, or no mark."
        )
    return text.replace(",", ".") if re.fullmatch(_DECIMAL_COMMA, text) else text


def integer(text: str) -> str:
    """Return text in the form that `int` reads."""
    text = text.strip().replace("−", "-")
    if may_be_thousands(text, "."):
        raise UserError(f"The point in '{text[:40]}' could mark decimals or thousands. Write the digits alone.")
    return text.replace(",", "") if may_be_thousands(text, ",") else text


def names(text: str) -> list[str]:
    """Return the names between commas or semicolons; a name may hold spaces."""
    return [name.strip() for name in re.split("[,;]", text) if name.strip()]


def _groups(text: str) -> list[str]:
    """Return what lies between spaces and semicolons. A comma inside one is left for the caller to judge."""
    return [bare for group in re.split(r"[\s;]+", text.strip().strip("[]()")) if (bare := group.strip(","))]


def words(text: str) -> list[str]:
    return [word for group in _groups(text) for word in group.split(",") if word]


def _span(word: str) -> list[str]:
    if not (ends := re.fullmatch(r"(\d{1,18})-(\d{1,18})", word)):
        return [integer(word)]
    first, last = map(int, ends.groups())
    if not 0 <= last - first < MAX_ITEMS:
        raise UserError(f"The range '{word}' should run upwards, over at most {MAX_ITEMS:,} numbers.")
    return list(map(str, range(first, last + 1)))


def integers(text: str) -> list[str]:
    """Split a list such as '0, 1, 2', '0 1 2' or '0-2'. In '512, 1,024' the zero shows that the second comma marks
    thousands.
    """
    ranges = re.sub(r"(?<=\d)(?:[-–]|\.\.| (?:[-–]|\.\.|to) )(?=\d)", "-", text)
    result: list[str] = []
    for group in _groups(ranges):
        for word in [group] if may_be_thousands(group, ",") and ",0" in group else words(group):
            result += _span(word)
            if len(result) > MAX_ITEMS:
                raise UserError(f"A list can have at most {MAX_ITEMS:,} numbers.")
    return result


def numbers(text: str) -> list[str]:
    """Split a list such as '1e-5, 2e-5' or, with decimal commas, '0,001, 0,002' and '0,5; 1'."""
    groups, result = _groups(text), []
    commas_are_decimal = ";" in text or (len(groups) > 1 and all("," in group or group == "0" for group in groups))
    for group in groups:
        padded = re.search(r",0\d", group)  # nobody writes an item as 001
        if re.fullmatch(_DECIMAL_COMMA, group) and (commas_are_decimal or padded):
            result.append(number(group))
        elif re.fullmatch(_DECIMAL_COMMA, group) or padded:
            raise UserError(
                f"The comma in '{group[:40]}' could mark decimals or part two values. "
                "Write decimal points, and a space after each comma."
            )
        else:
            result += map(number, words(group))
    return result
