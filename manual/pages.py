"""Fills in the generated parts of a page."""

import re

from manual import codes, commands, events, http, library, settings
from manual.source import ROOT

REFERENCE = ROOT / "docs/reference"
RENEW = "python -m manual"
PARTS = {
    "commands": commands.reference,
    "settings": settings.settings,
    "limits": settings.limits,
    "variables": settings.variables,
    "signatures": library.signatures,
    "methods": library.methods,
    "options": library.options,
    "fields": library.fields,
    "values": library.values,
    "routes": http.routes,
    "bounds": http.bounds,
    "events": events.events,
    "codes": codes.codes,
}
_PART = re.compile(r"^(<!-- generated: (.*?) -->\n).*?^(?=<!-- end -->)", re.M | re.S)


def renewed(page):
    """Return the page's text as it should be."""

    def filled(found):
        name, *arguments = found[2].split()
        return f"{found[1]}\n{PARTS[name](*arguments)}\n\n"

    return _PART.sub(filled, page.read_text())
