"""The tool with which a model asks the user a question. The run waits for the answer."""

from typing import Annotated

from msgspec import Meta

from skillyard.core.errors import bad_input
from skillyard.core.results import Wait
from skillyard.storage.approvals import answer_to, request_id
from skillyard.tools.function import ToolSet
from skillyard.tools.tool import CallContext, Output, Traits

Question = Annotated[str, Meta(max_length=4_000)]
Options = Annotated[list[Annotated[str, Meta(max_length=300)]], Meta(max_length=20)]


def _require_text(question: str, options: list[str] | None) -> None:
    if not all(text.strip() for text in [question, *(options or ())]):
        raise bad_input("arguments_invalid", "The question or an option has no text.", "Give some.")


class AskUser:
    tools = ToolSet()

    # It is ordered, so that the user gets one question at a time.
    @tools.add(Traits(read_only=True, repeatable=True, ordered=True), check=_require_text)
    async def ask_user(
        self, context: CallContext, question: Question, options: Options | None = None
    ) -> Output:
        """Ask the user one question that only they can answer, and wait. They may pick one of the
        options, or answer in their own words."""
        journal, key, choices = context.journal, context.key, tuple(options or ())
        name = request_id(journal, key, "question", question, *choices)
        request = Wait(name, "question", key, "ask_user", question=question, options=choices)
        answer = await answer_to(journal, request)
        if answer.answer == "answer":
            return Output(answer.value)
        declined = "The user chose not to answer. Choose for yourself, and say what you assumed."
        return Output(f"{declined} {answer.value or ''}".strip(), is_error=True)
