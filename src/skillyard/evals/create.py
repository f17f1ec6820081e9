"""Checks a request for an eval and stores its plan, before any token is spent."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from skillyard.core.cases import Case, CaseSet, Command, Judged
from skillyard.core.clock import now_ms
from skillyard.core.errors import check_count
from skillyard.core.events import VERSION, Input
from skillyard.core.jobs import Turn
from skillyard.core.limits import Limits
from skillyard.core.results import SkillRef
from skillyard.evals import arms
from skillyard.evals.cases.find import read_cases
from skillyard.evals.judge import Judge, judge_services
from skillyard.evals.plan import Plan, State, slots_of
from skillyard.evals.results import Arm
from skillyard.evals.stored import Stored
from skillyard.runtime import idempotency
from skillyard.runtime.inputs import store_inputs
from skillyard.runtime.preflight import check_and_select_sandbox, redactor_of
from skillyard.runtime.request import of_host
from skillyard.runtime.services import Services
from skillyard.skills import skill_bundle, snapshot
from skillyard.skills.case_files import in_case_folder
from skillyard.skills.catalog import Catalog, catalog_for
from skillyard.skills.index import Entry
from skillyard.skills.skill_bundle import PackedSkill
from skillyard.storage.blobs import Blobs
from skillyard.storage.evals import EvalRows, StoredEval
from skillyard.storage.ledger import new_id

MOST_ATTEMPTS = 1_000
_UNCONFINED = "With no sandbox, a command in either arm can read the skill and its cases."


class Request(msgspec.Struct, frozen=True):
    """What the user asked for. `against` names an older version to compare with."""

    skill: str
    cases: Path | None
    attempts: int
    against: str | None
    judge: Judge

    @property
    def baseline(self) -> Arm:
        return "without_skill" if self.against is None else "old_skill"


class DryRun(msgspec.Struct, frozen=True):
    """What an eval would do, found without running it."""

    skill: SkillRef
    model: str
    cases: tuple[Case, ...]
    attempts: int
    runs: int
    """One for each attempt, and a second if that tests both the answer and triggering."""
    judge_runs: int
    """How many checks a judge would decide, each in a short run."""
    warnings: tuple[str, ...]


async def dry_run(services: Services, asked: Request) -> DryRun:
    _, entry, found = await asyncio.to_thread(_find, services, asked, dry_run=True)
    if asked.against is not None:
        await arms.old_version(services, entry.name, asked.against)
    settings, cases = services.settings, found.cases
    files = await asyncio.to_thread(snapshot.hash_files, Path(entry.path), settings.limits, [])
    tried = [cases[slot.case] for slot in slots_of(cases, asked.attempts, asked.baseline)]
    both = sum(bool(case.checks) and case.should_trigger is not None for case in cases)
    judged = sum(isinstance(check, Judged) for case in tried for check in case.checks)
    skill, runs = SkillRef(entry.name, files.digest), len(tried) + both * asked.attempts
    return DryRun(skill, settings.model, cases, len(tried), runs, judged, found.warnings)


async def submit(services: Services, asked: Request, key: str | None) -> str:
    """Queue an eval for the workers, and return its id. A repeated `key` gives the same one."""
    ledger, settings = services.ledger, services.settings
    rows = EvalRows(ledger.database, ledger.scope)
    eval_id = new_id("eval") if key is None else idempotency.id_for("eval", ledger.scope, key)
    terms = idempotency.terms_of(services, settings)
    request = idempotency.hash_of(asked, settings.model, terms) if key else ""
    if not await rows.find(eval_id):
        if await rows.count_queued() >= settings.limits.queued_runs:
            raise settings.limits.exceeded("queued_runs", "The number of queued evals")
        await create(services, asked, eval_id, request, queued=True)
    if (await Stored.open(ledger, eval_id)).plan.request != request:
        raise idempotency.conflict(eval_id)
    return eval_id


async def create(
    services: Services, asked: Request, eval_id: str, request: str = "", *, queued: bool = False
) -> None:
    """Store a new eval."""
    ledger, blobs = services.ledger, services.ledger.blobs
    catalog, entry, found = await asyncio.to_thread(_find, services, asked, dry_run=False)
    async with blobs.in_use():
        old = None
        if asked.against is not None:
            old = await arms.old_version(services, entry.name, asked.against)
        plan = await asyncio.to_thread(_plan, services, asked, catalog, entry, found, old)
        await check_and_select_sandbox(services, plan.arms["with_skill"])
        if plan.judge_model:
            judging = judge_services(services, asked.judge)
            await check_and_select_sandbox(judging, of_host(judging, Turn(""), None))
        stored = await asyncio.to_thread(
            blobs.put, msgspec.json.encode(replace(plan, request=request))
        )
        state = msgspec.json.encode(State(services.settings.limits.cost_usd)).decode()
        what = (entry.name, services.settings.model, len(plan.slots))
        row = StoredEval(eval_id, *what, now_ms(), stored.sha256, state, int(queued))
        needed = await asyncio.to_thread(lambda: {stored.sha256, *_blobs_of(plan, blobs)})
        await EvalRows(ledger.database, ledger.scope).add(row, needed)


def _find(services: Services, asked: Request, *, dry_run: bool) -> tuple[Catalog, Entry, CaseSet]:
    check_count("number of attempts", asked.attempts, most=MOST_ATTEMPTS)
    entry = (catalog := catalog_for(services.settings)).require(asked.skill)
    limits = services.settings.limits
    found = read_cases(Path(entry.path), entry.name, limits, asked.cases, dry_run=dry_run)
    return catalog, entry, found


def _plan(
    services: Services,
    asked: Request,
    catalog: Catalog,
    entry: Entry,
    found: CaseSet,
    old: PackedSkill | None,
) -> Plan:
    settings, blobs, folder = services.settings, services.ledger.blobs, Path(entry.path)
    warnings, limits = [*services.warnings, *found.warnings], settings.limits
    skill = skill_bundle.pack_folder(entry.name, folder, blobs, limits)
    if settings.sandbox == "none":
        warnings.append(_UNCONFINED)
    if old and old.digest == skill.digest:
        warnings.append("The older version has the same files, so the arms do not differ.")
    given = (Path(each).expanduser() for each in (asked.cases, asked.against) if each)
    bare = arms.bare_run(services, catalog, [folder, *filter(Path.exists, given)])
    versions: dict[Arm, list[PackedSkill]] = {"with_skill": [skill]}
    versions[asked.baseline] = [old] if old else []
    runs = {arm: arms.with_skills(bare, own, catalog, services) for arm, own in versions.items()}
    triggering = None
    if any(case.should_trigger is not None for case in found.cases):
        triggering = arms.among_others(bare, skill, catalog, services, warnings)
        if not entry.offered:
            warnings.append(f"'{entry.name}' is not offered to models, so it never triggers.")
    kinds = {type(check) for case in found.cases for check in case.checks}
    plan = Plan(
        v=VERSION,
        skill=SkillRef(skill.name, skill.digest),
        cases=found.cases,
        inputs=[tuple(_inputs(case, blobs, limits, warnings)) for case in found.cases],
        case_folder=_case_folder(skill, blobs) if Command in kinds else (),
        attempts=asked.attempts,
        baseline=asked.baseline,
        bare=bare,
        arms=runs,
        triggering=triggering,
        judge=asked.judge,
        judge_model=(asked.judge.model or settings.model) if Judged in kinds else None,
        warnings=warnings,
    )
    return redactor_of(runs["with_skill"]).fact(plan)


def _inputs(case: Case, blobs: Blobs, limits: Limits, warnings: list[str]) -> Iterator[Input]:
    for name, path in case.files.items():
        for stored in store_inputs([path], None, blobs, warnings, False, limits):
            _, slash, inner = stored.path.partition("/")
            yield replace(stored, path=name + slash + inner)


def _case_folder(skill: PackedSkill, blobs: Blobs) -> tuple[Input, ...]:
    files = snapshot.restore(skill.digest, blobs).files
    return tuple(
        Input(path, len(data), sha256, executable=data.startswith(b"#!"))
        for path, sha256 in files.items()
        if in_case_folder(path)
        for data in [blobs.get(sha256)]
    )


def _blobs_of(plan: Plan, blobs: Blobs) -> Iterator[str]:
    runs = (plan.bare, *plan.arms.values(), plan.triggering)
    for bundle in {run.skill_bundle for run in runs if run and run.skill_bundle}:
        yield from skill_bundle.blobs_in(bundle, blobs)
    yield from (each.sha256 for inputs in plan.inputs for each in inputs if each.sha256)
