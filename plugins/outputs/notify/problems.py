"""Finds the cameras, outputs and disks that have failed for long enough to tell of."""

from collections.abc import MutableMapping
from typing import Any

from sightd.core.errors import printable
from sightd.core.messages import Message


class ProblemWatch:
    """Tells once of each problem, and once of its end. `saved` keeps a restart from repeating either."""

    def __init__(self, saved: MutableMapping[str, Any]) -> None:
        self._saved = saved
        self._changed_at: dict[str, float] = {}

    def news(self, status: Message, now: float, *, after: float, own_name: str, may_tell: bool) -> list[str]:
        """A problem that is not told now is told later, if it lasts."""
        subjects, told, lines = _subjects(status, own_name), set(self._saved.get("problems", ())), []
        self._changed_at = {
            subject: self._changed_at.get(subject, now)
            for subject, problem in subjects.items()
            if bool(problem) != (subject in told)
        }
        for subject, since in list(self._changed_at.items()) if may_tell else ():
            # After a restart, an output has no problem until its first try. So an end, too, has to last.
            if now - since >= (after if subjects[subject] else after / 5):
                del self._changed_at[subject]
                told ^= {subject}
                lines.append(printable(f"{subject} {subjects[subject] or 'works again'}", " ")[:300])
        if told or "problems" in self._saved:
            self._saved["problems"] = sorted(told & subjects.keys())
        return lines


def _subjects(status: Message, own_name: str) -> dict[str, str | None]:
    def fails(reason: str | None) -> str | None:
        return reason and f"fails: {reason}"

    subjects: dict[str, str | None] = {}
    for name, camera in status["cameras"].items():
        is_away = camera["state"] in ("connecting", "offline")
        subjects[f"The camera {name}"] = f"is offline: {camera.get('reason', 'no frame yet')}" if is_away else None
    outputs = {
        f"The output {name}": fails(out["problem"]) for name, out in status["outputs"].items() if name != own_name
    }
    return subjects | outputs | {"Saving the state": fails(status["state_problem"])}
