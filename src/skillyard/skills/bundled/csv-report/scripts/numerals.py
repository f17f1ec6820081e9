"""Reads numbers as people write them: 1,234.50, 1.234,5, (12), $5, 7%, 3 kg."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal

_CURRENCY = (
    r"(?:[A-Z]{0,2}\$|[¢-¥\u20a0-\u20bf฿円元]|zł|Kč|kr\.?|Rs\.?"
    r"|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR)"
)
_MEASURE = r"(?:[%‰]|°[CF]?|[kmµc]?[gmlL]|ms|[KMGT]i?B|(?<= )[^\W\d][^\d\s]{0,7})"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{_CURRENCY})? ?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]{0,400}\d)?(?:[eE][-+]?\d{1,3})?)"
    rf"(?P<last_sign>-?) ?(?P<after>{_CURRENCY}|{_MEASURE})?"
)
_BRACKETED = re.compile(r"([^\d(]*)\((.+)\)([^\d)]*)")
_PLAIN = re.compile(r"-?\d{1,400}(?:\.\d{1,400})?")
_TYPOGRAPHY = str.maketrans("−–’", "--'")
_DIGITS = {
    "point": re.compile(
        # Groups of two are the Indian lakh and crore: 12,34,567.
        r"(?:[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|\d*)(?:\.\d+)?(?:[eE].+)?"
    ),
    "comma": re.compile(r"(?:[1-9]\d{0,2}(?:[.' ]\d{3})+|\d*)(?:,\d+)?(?:[eE].+)?"),
}
_TO_PLAIN = {"point": str.maketrans("", "", ",' "), "comma": str.maketrans(",", ".", ".' ")}


@dataclass(frozen=True)
class Notation:
    """How one column writes its numbers."""

    mark: str
    unit: str

    def read(self, cell: str) -> Decimal | None:
        if self.mark == "point" and not self.unit and _PLAIN.fullmatch(cell):
            return Decimal(cell)
        if not (parts := _split(cell)):
            return None
        sign, digits, unit = parts
        # A currency is often left off some cells. A bare 0.5 beside 50% is another matter.
        if unit != self.unit and (unit or not re.fullmatch(_CURRENCY, self.unit)):
            return None
        if not _DIGITS[self.mark].fullmatch(digits):
            return None
        return Decimal(sign + digits.translate(_TO_PLAIN[self.mark]))


def is_number(cell: str) -> bool:
    parts = _split(cell)
    return parts is not None and any(pattern.fullmatch(parts[1]) for pattern in _DIGITS.values())


def cells_by_mark(counts: Mapping[str, int]) -> dict[str, Counter[str]]:
    """The numbers that need a decimal "point", a "comma", or, like 1.234, take "either"."""
    found: dict[str, Counter[str]] = {"point": Counter(), "comma": Counter(), "either": Counter()}
    for cell, count in counts.items():
        if ("." in cell or "," in cell) and (parts := _split(cell)) and set(parts[1]) & set(".,"):
            marks = [mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(parts[1])]
            if marks:
                found["either" if len(marks) > 1 else marks[0]][cell] = count
    return found


def usual_unit(counts: Mapping[str, int]) -> str:
    units: Counter[str] = Counter()
    for cell, count in counts.items():
        if parts := _split(cell):
            units[parts[2]] += count
    ranked = [unit for unit, _ in units.most_common()]
    return next((unit for unit in ranked if re.fullmatch(_CURRENCY, unit)), ranked[0])


def _split(cell: str) -> tuple[str, str, str] | None:
    """The sign, the digits and the unit."""
    if _PLAIN.fullmatch(cell):
        return ("-", cell[1:], "") if cell[0] == "-" else ("", cell, "")
    cell = cell.translate(_TYPOGRAPHY)
    if bracketed := _BRACKETED.fullmatch(cell):
        cell = "-" + "".join(bracketed.groups())
    if not (match := _NUMBER.fullmatch(cell)):
        return None
    sign = match["sign"] + match["inner_sign"] + match["last_sign"]
    if len(sign) > 1:
        return None
    return sign, match["digits"], " ".join(filter(None, match.group("before", "after")))
