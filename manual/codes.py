"""The tables of error codes, from core/error_codes.toml."""

from manual.markdown import names, prose, table
from manual.source import read_table
from skillyard.core.errors import SkillyardError
from skillyard.server.errors import explain


def codes(section):
    rows = [
        (names(key.split()), prose(f"{means} {fix}"), *_statuses(key.split(), *status))
        for key, (*status, means, fix) in read_table("error_codes")[section].items()
    ]
    return table(["Code", "What it means, and what to do", "Exit", "HTTP"], rows)


def _statuses(codes, exit_status=None):
    """Return the exit status, and what the server answers unless that is the usual 503."""
    if exit_status is None:
        return "", ""
    errors = (SkillyardError(code, "", bad_input=exit_status == 2) for code in codes)
    statuses = {explain(error)[0] for error in errors} - {503}
    return str(exit_status), ", ".join(map(str, sorted(statuses)))
