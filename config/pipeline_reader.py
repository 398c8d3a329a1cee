"""Reads `pipeline`. A mapping changes the pipeline that it inherits, and a list replaces it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from sightd.config.document import Document
from sightd.config.schema import SWITCHES, Plugin
from sightd.config.tree import Entry
from sightd.core.errors import excerpt

DEFAULT_STAGES = ("motion", "windows", "second_look", "filter", "track", "moved", "visits", "zones", "lines")
# Pictures need not follow one another as a video's frames do.
_NOT_FOR_STILLS = ("motion", "windows", "second_look")
_FIRST_TO_MAKE_EVENTS = "visits"


@dataclass(frozen=True)
class _Step:
    options: Entry
    is_on: bool | None = None
    """None for a default stage that the file does not name. It is left out silently where it cannot run."""


Plan = dict[str, _Step]


class PipelineReader:
    def __init__(self, document: Document, load_stage: Callable[[str], Any], top_level: Entry | None) -> None:
        self._document, self._load = document, load_stage
        unnamed = replace(document.root, value=None, name="pipeline")
        self._common = self._apply_changes({name: _Step(unnamed) for name in DEFAULT_STAGES}, top_level, is_common=True)

    def read(
        self, entry: Entry | None, *, is_stills: bool, adjust: Callable[[str, Entry], Entry]
    ) -> tuple[Plugin, ...]:
        """`adjust` may change the options of a stage that runs."""
        stages: list[Plugin] = []
        plan = self._apply_changes(self._common, entry)
        unsuitable = set(_NOT_FOR_STILLS) - self._needed(plan) if is_stills else set()
        for name, step in plan.items():
            with self._document.blame(step.options):
                # Keys are checked even when the stage is off, so that a typo shows at once.
                if step.options.value:
                    self._document.check_keys(step.options, self._load(name).Options)
                if step.is_on is False or (step.is_on is None and name in unsuitable):
                    continue
                stage = self._load(name)
                if missing := [role for role in getattr(stage, "needs", ()) if role not in self.roles(stages)]:
                    if step.is_on:
                        self._document.report(step.options, f'the stage "{name}" needs "{missing[0]}" before it')
                    continue
                if early := [role for role in getattr(stage, "precedes", ()) if role in self.roles(stages)]:
                    self._document.report(step.options, f'the stage "{name}" must come before "{early[0]}"')
                stages.append(Plugin(name, self._document.read(adjust(name, step.options), stage.Options)))
        return tuple(stages)

    def roles(self, stages: Collection[Plugin]) -> set[str]:
        """The names of the stages, and of the stages that they replace."""
        return {
            role for stage in stages for role in (stage.name, getattr(self._load(stage.name), "replaces", stage.name))
        }

    def _needed(self, plan: Plan) -> set[str]:
        """The stages that those named in the file depend on, directly or indirectly."""
        needed: set[str] = set()
        for name, step in reversed(plan.items()):
            if step.is_on or (step.is_on is None and name in needed):
                needed.update(getattr(self._load(name), "needs", ()))
        return needed

    def _apply_changes(self, plan: Plan, entry: Entry | None, *, is_common: bool = False) -> Plan:
        if entry is None or entry.value is None:
            return plan
        if isinstance(entry.value, dict):
            for name, written in entry.value.items():
                with self._document.blame(written):
                    plan = self._with_stage(plan, name, written)
                    # Tuning a default stage for all cameras does not force it on those that cannot use it.
                    if is_common and name in DEFAULT_STAGES and isinstance(written.value, dict):
                        plan[name] = replace(plan[name], is_on=None)
            return plan
        if isinstance(entry.value, list):
            return self._read_list(entry.value, plan)
        if SWITCHES.get(entry.value.lower()) is False:
            return {name: replace(step, is_on=False) for name, step in plan.items()}
        self._document.report(entry, 'expected changes, as in "{motion: off}", or every stage, as in "[track, visits]"')
        return plan

    def _read_list(self, items: list[Entry], inherited: Plan) -> Plan:
        plan: Plan = {}
        for item in items:
            named = {item.value: replace(item, value=None)} if isinstance(item.value, str) else item.value
            if not isinstance(named, dict) or len(named) != 1:
                form = 'a stage is a name, or one name with its options indented under it, as in "- track: {...}"'
                self._document.report(item, form)
                continue
            ((name, written),) = named.items()
            if name in plan:
                self._document.report(item, f"the stage {excerpt(name)} is listed twice; keep one")
            with self._document.blame(written):
                plan[name] = self._step(name, written, inherited.get(name))
        return plan

    def _with_stage(self, plan: Plan, name: str, written: Entry) -> Plan:
        step = self._step(name, written, plan.get(name))
        if name in plan:
            return plan | {name: step}
        stage, names, steps = self._load(name), list(plan), list(plan.items())
        if step.is_on and (replaced := getattr(stage, "replaces", None)) in plan:
            place = names.index(replaced)
            steps[place] = replaced, replace(plan[replaced], is_on=False)
        else:
            successors = (*_default_successors(name), *getattr(stage, "precedes", ()))
            default_place = min((names.index(other) for other in successors if other in plan), default=len(names))
            place = max(
                [default_place, *(names.index(other) + 1 for other in getattr(stage, "needs", ()) if other in plan)]
            )
        steps.insert(place, (name, step))
        return dict(steps)

    def _step(self, name: str, written: Entry, inherited: _Step | None) -> _Step:
        self._load(name)
        switch = SWITCHES.get(written.value.lower()) if isinstance(written.value, str) else None
        options = self._document.mapping(inherited.options) if inherited else {}
        if switch is None:
            options = options | self._document.mapping(written)
        return _Step(replace(written, value=options), is_on=switch is not False)


def _default_successors(name: str) -> tuple[str, ...]:
    return DEFAULT_STAGES[DEFAULT_STAGES.index(name) + 1 :] if name in DEFAULT_STAGES else (_FIRST_TO_MAKE_EVENTS,)
