"""Reads one cell as people write it: as text, as no value, as a number or as a date."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

Record = tuple[int, list[str]]  # the line that a row starts on, and its cells

# In a column of text, these may be values: NA is also North America.
WORDS_FOR_MISSING = frozenset({"na", "none", "nil", "unknown", "missing"})
MISSING = WORDS_FOR_MISSING | {
    *("", "-", "--", "–", "—", ".", "..", "?", "n/a", "n.a.", "nan", "nat", "null", "\\n", "<na>"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
}

_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff\ufffe\uffff]")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


# Numbers: 1,234.50, 1.234,5, (12), $5, 7%, 3 kg.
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
_PLAIN_NUMBER = re.compile(r"-?\d{1,400}(?:\.\d{1,400})?")
_TYPOGRAPHY = str.maketrans("−–’", "--'")
_DIGITS = {
    "point": re.compile(
        # Groups of two are the Indian lakh and crore: 12,34,567.
        r"(?:[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}|\d*)(?:\.\d+)?(?:[eE].+)?"
    ),
    "comma": re.compile(r"(?:[1-9]\d{0,2}(?:[.' ]\d{3})+|\d*)(?:,\d+)?(?:[eE].+)?"),
}
_TO_PLAIN = {"point": str.maketrans("", "", ",' "), "comma": str.maketrans(",", ".", ".' ")}


# Dates: 2024-01-31, 31.01.24, Jan 31st, 2024, with or without a time.
ORDERS = ("dmy", "mdy", "ymd")

_MONTH_NAMES = (  # English, German, French, Spanish
    "january januar janvier enero",
    "february februar février febrero",
    "march märz mrz mars marzo",
    "april avril abril",
    "may mai mayo",
    "june juni juin junio",
    "july juli juillet julio",
    "august août agosto",
    "september septembre septiembre",
    "october oktober octobre octubre",
    "november novembre noviembre",
    "december dezember décembre diciembre",
)
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
}
_TIME = re.compile(
    r"(?:t|,? (?:at )?)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?"
    r"(?: ?(?:z|[a-z]{2,3}[tc]))?(?: ?[-+]\d\d(?::?\d\d)?)?"
)
_FILLER = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |(?<=\d)(?:st|nd|rd|th)\b| of| de\b"
)
_YEAR_FIRST = re.compile(r"(\d{4}) ?[-/.年년] ?(\d\d?) ?[-/.月월] ?(\d\d?)[.日일]?")
_YEAR_MONTH = re.compile(r"([12]\d{3})[-/](\d\d)")
_NUMERIC = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)")
_WORDED = re.compile(r"(?:(\d{1,4})[-/. ]*)?([^\W\d]{3,})[-/., ]*(?:(\d\d?)[-/, ]+)?(\d{4}|\d\d?)")


@dataclass(frozen=True)
class Notation:
    """How one column writes its numbers."""

    mark: str
    unit: str

    def read(self, cell: str) -> Decimal | None:
        if self.mark == "point" and not self.unit and _PLAIN_NUMBER.fullmatch(cell):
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


def tidy(cell: str) -> str:
    """Reduce a cell to one line of visible text, so that cells that look alike are equal."""
    if cell.isascii() and cell.isprintable() and "  " not in cell:
        return cell.strip()
    cell = unicodedata.normalize("NFC", _INVISIBLE.sub("", cell)).translate(_FULL_WIDTH)
    return " ".join(cell.split())


def shorten(text: str, width: int = 30) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def quote(cell: str) -> str:
    return f'"{shorten(tidy(cell))}"'


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")


def is_named(name: str, words: str) -> bool:
    """Whether a name such as "orderId" or "unit_price" has one of `words`, a regular expression."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name)
    return bool(re.search(rf"\b(?:{words})\b", spaced, re.IGNORECASE))


def is_number(cell: str) -> bool:
    parts = _split(cell)
    return parts is not None and any(pattern.fullmatch(parts[1]) for pattern in _DIGITS.values())


def cells_by_mark(counts: Mapping[str, int]) -> dict[str, Counter[str]]:
    """Sort numbers by their decimal mark: "point", "comma", or, like 1.234, "either"."""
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
    """Split a number into its sign, its digits and its unit."""
    if _PLAIN_NUMBER.fullmatch(cell):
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


def day_part(cell: str) -> str:
    """Drop a cell's time of day: a date counts as written, in its own time zone."""
    return _TIME.sub("", cell.lower())


def read_date(day: str, order: str) -> date | None:
    """Read a `day_part`. `order` matters only where the spelling leaves it open."""
    if match := _YEAR_FIRST.fullmatch(day):
        return _make_date(match[1], int(match[2]), match[3])
    if match := _YEAR_MONTH.fullmatch(day):
        return _make_date(match[1], int(match[2]), "1")
    if match := _NUMERIC.fullmatch(day):
        part = dict(zip(order, match.group(1, 3, 4), strict=True))
        return _make_date(part["y"], int(part["m"]), part["d"])
    match = _WORDED.fullmatch(_FILLER.sub("", day))
    if match and (month := _MONTHS.get(match[2])):
        before, after, last = match.group(1, 3, 4)
        if before and len(before) == 4:
            return _make_date(before, month, last)
        if before or after or len(last) == 4:  # "Jan 24" may be a day or a month
            return _make_date(last, month, before or after or "1")
    return None


def is_date(cell: str) -> bool:
    return any(read_date(day_part(cell), order) for order in ORDERS)


def fitting_orders(days: Iterable[str]) -> list[str]:
    """Find the orders that read the most days. Several mean that the days are ambiguous."""
    numeric = [day for day in days if _NUMERIC.fullmatch(day)]
    score = {order: sum(bool(read_date(day, order)) for day in numeric) for order in ORDERS}
    best = [order for order in ORDERS if score[order] == max(score.values())]
    return ["dmy"] if "dmy" in best and all("." in day for day in numeric) else best  # 01.02.24


def read_date_code(cell: str) -> date | None:
    """Read a date that is kept as a number: 20240131, a spreadsheet's serial, or Unix time."""
    if re.fullmatch(r"(19|20)\d{6}", cell):
        return _make_date(cell[:4], int(cell[4:6]), cell[6:])
    if re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", cell):
        return date(1899, 12, 30) + timedelta(days=int(cell[:5]))
    if re.fullmatch(r"1\d{9}(\d{3}|\.\d+)?", cell):
        return date(1970, 1, 1) + timedelta(seconds=int(cell[:10]))
    return None


def _make_date(year: str, month: int, day: str) -> date | None:
    if len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX has it
    try:
        return date(century + int(year), month, int(day))
    except ValueError:
        return None
