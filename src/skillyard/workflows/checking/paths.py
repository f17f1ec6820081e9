"""Follows the state through a workflow, and checks each path that a step reads.

This is done twice: by the schemas alone, and then for the real input. A path passes if what it
leads to cannot be known before the run.
"""

from collections.abc import Iterator
from typing import Any

from skillyard.core.errors import did_you_mean
from skillyard.core.json_text import Place, leaves
from skillyard.core.limits import Limits
from skillyard.workflows import document as d
from skillyard.workflows import graph
from skillyard.workflows.checking.conditions import check_condition
from skillyard.workflows.checking.findings import Findings, one_of
from skillyard.workflows.checking.known import ANYTHING, NOTHING, Known, record
from skillyard.workflows.checking.known_state import End, KnownState, either
from skillyard.workflows.checking.results import SchemaOf, key_of, results_of
from skillyard.workflows.loading import Source
from skillyard.workflows.schemas import Schemas
from skillyard.workflows.state import paths_in, steps_of

_INDEX = Known.fitting({"type": "integer", "minimum": 0})


def check_paths(workflow: d.Workflow, found: Findings, limits: Limits) -> None:
    _Flow(found, limits).through(workflow, ())


def check_reads(workflow: d.Workflow, given: Any, found: Findings, limits: Limits) -> None:
    """Check a sound workflow against its real input, if `given`, and each child against its own."""
    flow = _Flow(found, limits, _declared(workflow, limits))
    flow.through(workflow, (), None if given is None else Known.given(given))


def is_declared(workflow: d.Workflow, gate: d.Escalate, limits: Limits) -> bool:
    """Whether a schema declares the path that a gate tests. Call this through `bounded`."""
    return id(gate) in _declared(workflow, limits)


def _declared(workflow: d.Workflow, limits: Limits) -> set[int]:
    flow = _Flow(Findings(Source(None)), limits)
    flow.through(workflow, ())
    return flow.declared


class _Flow:
    """One walk. With `declared`, from an earlier walk, it follows the real input."""

    def __init__(self, found: Findings, limits: Limits, declared: set[int] | None = None) -> None:
        self.declared = declared or set()
        """The ids of the gates and loops that test a path which a schema declares."""
        self._found, self._limits, self._is_real = found, limits, declared is not None
        self._is_quiet = self._has_acted = False

    def through(self, workflow: d.Workflow, at: Place, given: Known | None = None) -> Known:
        """Check a workflow, and return its output."""
        schemas = Schemas(workflow.schemas, self._limits)

        def schema_of(name: str | None) -> dict[str, Any]:
            if name in workflow.schemas and self._found.is_whole((*at, "schemas", str(name))):
                return schemas[str(name)]
            return {}

        schema = schema_of(workflow.input.schema_id if workflow.input else None)
        state = KnownState({}, given or Known.fitting(schema))
        if not given and "properties" in schema:  # it must declare each key that is read
            declared = {name: state.at(name) for name in state.rest.names}
            state = KnownState(declared, Known.fitting(schema, is_exact=True))
        state = self._after(workflow.root, (*at, "root"), state, schema_of)
        output = self._read(workflow.output.path, (*at, "output", "path"), state)
        promised = Known.fitting(schema_of(workflow.output.schema_id))
        return promised if promised.names else output

    def _after(
        self, node: d.Node, place: Place, state: KnownState, schema_of: SchemaOf
    ) -> KnownState:
        """Check what `node` reads, and return the state once it has run."""
        if isinstance(node, d.Chain):
            for within, step in graph.children(node):
                state = self._after(step, place + within, state, schema_of)
            is_whole = self._found.is_readable((*place, "steps"))
        else:
            state = self._step(node, place, state, schema_of)
            is_whole = self._found.is_whole(place)
        return state if is_whole else KnownState({}, ANYTHING)

    def _step(
        self, node: d.Node, place: Place, state: KnownState, schema_of: SchemaOf
    ) -> KnownState:
        inner = ANYTHING
        for within, path in _reads(node):
            self._read(path, place + within, state)
        if isinstance(node, d.Map | d.Pick | d.Sift):
            inner = self._read(node.items_path, (*place, "itemsPath"), state).item
        match node:
            case d.Code(as_=None):
                return state.after_code()
            case d.Escalate():
                return self._test(node, node.when, (*place, "when"), state)
            case d.Loop():
                return self._loop(node, place, state, schema_of)
            case d.Parallel():
                return self._parallel(node, place, state, schema_of)
            case d.Route():
                return self._route(node, place, state, schema_of)
            case d.Map():
                inner = self._map(node, place, state | {"item": inner}, schema_of)
            case d.Child():
                given = record(dict.fromkeys(node.input, ANYTHING)) if self._is_real else None
                inner = self.through(node.workflow, (*place, "workflow"), given)
        self._has_acted |= not isinstance(node, d.Code)
        written = results_of(node, inner, schema_of)
        match node:
            case d.Submitting(verify=d.Verify(state=template)):
                seen = state | written | {"submission": written.get(str(key_of(node)), ANYTHING)}
                for within, path in _placeholders(template, ("verify", "state")):
                    self._read(path, place + within, seen)
            case d.Call(poll=d.Poll() as poll) if not self._is_real:
                result, at = KnownState({}, written.get(node.as_, ANYTHING)), (*place, "poll")
                # `out` describes only the last result. These two may speak of another.
                is_typed, is_negated = node.via != "shell", isinstance(poll.until, d.Not)
                self._test(node, poll.until, (*at, "until"), result, is_typed and is_negated)
                if poll.fail_when:
                    self._test(node, poll.fail_when, (*at, "fail_when"), result, is_typed)
        return state | written

    def _map(self, node: d.Map, place: Place, state: KnownState, schema_of: SchemaOf) -> Known:
        """Check a map's body, and return one of its results."""
        walk = self._perhaps if node.on_item_failure == "collect" else self._after
        state = walk(node.body, (*place, "body"), state | {"item_index": _INDEX}, schema_of)
        if node.result_path and not self._is_real:
            return self._read(node.result_path, (*place, "resultPath"), state)
        return state.follow(node.result_path or key_of(node.body) or "").known or ANYTHING

    def _parallel(
        self, node: d.Parallel, place: Place, state: KnownState, schema_of: SchemaOf
    ) -> KnownState:
        ends = [self._after(x, place + at, state, schema_of) for at, x in graph.children(node)]
        merged = either(state, *ends)
        changed: dict[str, Known] = {}
        for end in ends:
            new = {key: x for key, x in end.keys.items() if x is not state.keys.get(key)}
            changed |= {key: x | changed.get(key, NOTHING) for key, x in new.items()}
        return merged | changed

    def _route(
        self, node: d.Route, place: Place, state: KnownState, schema_of: SchemaOf
    ) -> KnownState:
        if node.value_path:
            may_lack = self._is_real and node.otherwise is not None
            self._read(node.value_path, (*place, "valuePath"), state, may_lack)
        self._has_acted |= node.value_path is None
        state = state._replace(later=frozenset()) | results_of(node, ANYTHING, schema_of)
        ends = [self._perhaps(x, place + at, state, schema_of) for at, x in graph.children(node)]
        return either(*ends or [state])

    def _perhaps(
        self, node: d.Node, place: Place, state: KnownState, schema_of: SchemaOf
    ) -> KnownState:
        """Walk a part that this input may not reach, or may fail in without failing the run."""
        was_quiet, self._is_quiet = self._is_quiet, self._is_quiet or self._is_real
        state = self._after(node, place, state, schema_of)
        self._is_quiet = was_quiet
        return state

    def _loop(
        self, node: d.Loop, place: Place, state: KnownState, schema_of: SchemaOf
    ) -> KnownState:
        """Walk the body once to learn what it writes, which its next round can read."""
        before = self._is_quiet, self._has_acted
        self._is_quiet = True
        end = self._after(node.body, (*place, "body"), state, schema_of)
        if not before[0]:  # or nested loops would double the work at each level
            self._is_quiet, self._has_acted = before
            later = state.later.union(key for key in end.keys if not state.at(key))
            state = either(state, end)._replace(later=later)
            end = self._after(node.body, (*place, "body"), state, schema_of)
        return self._test(node, node.until, (*place, "until"), end)

    def _test(
        self,
        node: d.Step,
        test: d.Predicate,
        place: Place,
        state: KnownState,
        is_loose: bool = False,
    ) -> KnownState:
        """Check a predicate, and return the state for the steps after it."""
        if isinstance(test, d.Not):
            return self._test(node, test.of, (*place, "of"), state, is_loose)
        if isinstance(test, d.Ask):
            for within, path in _placeholders(test.state, ("state",)):
                self._read(path, place + within, state)
            return state
        field, path = ("key", test.key) if isinstance(test, d.NoNewItems) else ("path", test.path)
        end, any_round = state.follow(path), state._replace(later=frozenset())
        if end.known.is_declared and not self._is_real:
            self.declared.add(id(node))
        if isinstance(test, d.Empty | d.NoNewItems | d.FieldType):
            self._warn_of_typo(path, (*place, field), end)
        elif not (self._is_real and id(node) in self.declared):
            self._read(path, (*place, field), any_round, is_loose)
        if isinstance(test, d.QuoteMissing):
            for index, pages in enumerate(test.pages if not self._is_real else ()):
                self._read(pages, (*place, "pages", index), any_round)
            if test.field and end.known and not self._is_real:
                records = end.known.item if end.known.types == {"array"} else end.known
                is_one_kind = end.known.types in ({"array"}, {"object"})
                self._read(test.field, (*place, "field"), KnownState({}, records), not is_one_kind)
        if not (self._is_real or self._is_quiet):
            check_condition(test, place, end.known or ANYTHING, self._found, is_loose=is_loose)
        if self._is_real and not end.known:  # a person may stop the run here, for that reason
            return state | {steps_of(path)[0]: ANYTHING} if steps_of(path) else state
        return state

    def _read(self, path: str, place: Place, state: KnownState, may_lack: bool = False) -> Known:
        """Return what is at a path. Surely nothing is a problem, unless the step `may_lack` it."""
        end = state.follow(path)
        if not state.later.isdisjoint(steps_of(path, state.keys)[:1]):
            message = f"'{path}' is only written later, so the loop's first round lacks it."
            fix = f"Write it before the loop. In a placeholder, {{{path}?}} allows that."
        elif end.known or may_lack:
            self._warn_of_typo(path, place, end)
            return end.known or ANYTHING
        elif self._is_real and end.depth and not self._has_acted:
            return ANYTHING  # the step itself fails before any effect, with the exact reason
        else:
            message = f"Neither the input nor an earlier step gives '{path}'."
            way = "Add it to the input, or write it first." if self._is_real else ""
            fix = did_you_mean(end.step, end.names) + (
                way or f"Declare or write '{end.step}' first. {one_of(end.names)}"
            )
        if not self._is_quiet:
            self._found.add(place, "no_producer", message, fix.strip())
        return ANYTHING

    def _warn_of_typo(self, path: str, place: Place, end: End) -> None:
        if end.is_typo and not self._is_quiet:
            guess = did_you_mean(end.step, end.names).strip()
            self._found.warn(place, f"Nothing is known to give '{path}'. {guess}".strip())


def _reads(node: d.Node) -> Iterator[tuple[Place, str]]:
    for index, path in enumerate(getattr(node, "requires", ())):
        yield ("requires", index), path
    for name in ("state", "args", "input", "env", "produces"):
        yield from _placeholders(getattr(node, name, None), (name,))
    if isinstance(node, d.Deliver) and not node.is_report:
        yield from _placeholders(node.path, ("path",))


def _placeholders(template: Any, place: Place) -> Iterator[tuple[Place, str]]:
    for within, text in leaves(template, place):
        if isinstance(text, str):
            yield from ((within, path) for path in paths_in(text))
