"""Sets aside the changes that a later edit of the YAML has made invalid, such as a label that the new model lacks.

They must not stop the daemon, since only its page can mend them.
"""

from collections.abc import Callable, Sequence

from sightd.config.changes.merge import Merge
from sightd.config.changes.records import Change
from sightd.config.schema import Config
from sightd.config.tree import SAVED_PLACE
from sightd.core.errors import ConfigError

_Problems = dict[str, str]
"""By their place, which stays the same while their advice changes."""


def load_what_fits(whole: Merge, load: Callable[[Merge], Config]) -> Config:
    try:
        return load(whole)
    except ConfigError as error:
        if not whole.applied:
            raise
        refusal = error
    idle = [change for change in whole.changes if change not in whole.applied]

    def attempt(changes: Sequence[Change]) -> _Problems | None:
        """None if one of them has no effect, like the `loiter` of a zone that is set aside."""
        merge = Merge(whole.path, whole.tree, changes)
        try:
            load(merge)
        except ConfigError as error:
            return None if merge.lapsed else _problems(error)
        return None if merge.lapsed else {}

    # The YAML alone may be invalid too, since its outputs may name zones that were drawn on the page.
    problems, fitting = attempt([]) or {}, list[Change]()
    if problems.keys() & _problems(refusal).keys():
        raise refusal
    unfit = dict.fromkeys(whole.applied, "")
    # One change may make room for another, as a label does for a zone that names it.
    for change in [*whole.applied] * 2:
        if change not in unfit:
            continue
        if (found := attempt([*fitting, change])) is None:
            unfit[change] = "its zone or line is set aside"
        elif new := [text for place, text in found.items() if place not in problems]:
            unfit[change] = new[0].removeprefix(f"{SAVED_PLACE}: ")
        else:
            problems = found
            fitting.append(change)
            del unfit[change]
    if problems:
        raise refusal
    merge = Merge(whole.path, whole.tree, [*fitting, *idle])
    merge.set_aside = unfit
    return load(merge)


def _problems(error: ConfigError) -> _Problems:
    return {": ".join(line.split(": ")[:2]): line for line in str(error).splitlines()}
