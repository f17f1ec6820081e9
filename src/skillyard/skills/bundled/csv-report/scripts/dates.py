"""Reads dates as people write them: 2024-01-31, 31.01.24, Jan 31st, 2024, with or without time."""

import re
from collections.abc import Iterable
from datetime import date, timedelta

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


def day_part(cell: str) -> str:
    """The cell without its time of day: a date counts as written, in its own time zone."""
    return _TIME.sub("", cell.lower())


def read_date(day: str, order: str) -> date | None:
    """Reads a `day_part`. `order` matters only where the spelling leaves it open."""
    if match := _YEAR_FIRST.fullmatch(day):
        return _date(match[1], int(match[2]), match[3])
    if match := _YEAR_MONTH.fullmatch(day):
        return _date(match[1], int(match[2]), "1")
    if match := _NUMERIC.fullmatch(day):
        part = dict(zip(order, match.group(1, 3, 4), strict=True))
        return _date(part["y"], int(part["m"]), part["d"])
    match = _WORDED.fullmatch(_FILLER.sub("", day))
    if match and (month := _MONTHS.get(match[2])):
        before, after, last = match.group(1, 3, 4)
        if before and len(before) == 4:
            return _date(before, month, last)
        if before or after or len(last) == 4:  # "Jan 24" may be a day or a month
            return _date(last, month, before or after or "1")
    return None


def is_date(cell: str) -> bool:
    return any(read_date(day_part(cell), order) for order in ORDERS)


def fitting_orders(days: Iterable[str]) -> list[str]:
    """The orders that read the most days. More than one means that the days do not settle it."""
    numeric = [day for day in days if _NUMERIC.fullmatch(day)]
    score = {order: sum(bool(read_date(day, order)) for day in numeric) for order in ORDERS}
    best = [order for order in ORDERS if score[order] == max(score.values())]
    return ["dmy"] if "dmy" in best and all("." in day for day in numeric) else best  # 01.02.24


def read_date_code(cell: str) -> date | None:
    """Reads a date that is kept as a number: 20240131, a spreadsheet's serial, or Unix time."""
    if re.fullmatch(r"(19|20)\d{6}", cell):
        return _date(cell[:4], int(cell[4:6]), cell[6:])
    if re.fullmatch(r"[2-6]\d{4}([.,]\d+)?", cell):
        return date(1899, 12, 30) + timedelta(days=int(cell[:5]))
    if re.fullmatch(r"1\d{9}(\d{3}|\.\d+)?", cell):
        return date(1970, 1, 1) + timedelta(seconds=int(cell[:10]))
    return None


def _date(year: str, month: int, day: str) -> date | None:
    if len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as POSIX has it
    try:
        return date(century + int(year), month, int(day))
    except ValueError:
        return None
