"""Which of a skill's files belong to its eval cases. They hold the answers, so no run sees them."""

CASE_FOLDERS = ("evals", "evaluations")


def is_case_file(path: str) -> bool:
    folder, slash, _ = path.casefold().partition("/")
    return bool(slash) and folder in CASE_FOLDERS
