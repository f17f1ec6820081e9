"""A question of each kind."""

from skillyard.core.judgement import Question

URGENT = Question("3.urgent", "boolean", "Is it due today?", {"true": "", "false": ""})
TEAM = Question("team", "choice", "Whose is it?", {"bills": "Money", "bugs": "", "sales": ""})
TONE = Question("tone", "score", "How polite?", {"0": "rude", "1": "plain", "2": "kind"})
ALL = [URGENT, TEAM, TONE]


def probabilities(judgement):
    """In the order of each question's options."""
    answers = judgement.answers.values()
    return [[round(p, 6) for p in answer.probabilities.values()] for answer in answers]


def sources(judgement):
    return {answer.source for answer in judgement.answers.values()}
