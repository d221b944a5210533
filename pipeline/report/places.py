"""Names for runs, and for the work that they share, that say which network, encoder and size."""

from collections import defaultdict

from pipeline.plan.artifact import Artifact
from pipeline.plan.plan import Plan, with_upstream
from pipeline.runs import RunKey
from pipeline.tables.axes import AXES, axis_values, place, placed, varying


class Places:
    def __init__(self, plan: Plan) -> None:
        self._axes = {task: varying(run.run_key for run in plan.runs[task]) for task in plan.tasks}
        groups = defaultdict(list)
        for run in plan.table("runs").runs:
            groups[RunKey(run.run_key.task, "", **axis_values(run.run_key))].append(run)
        self._users: dict[str, list[RunKey]] = defaultdict(list)
        for key, runs in groups.items():
            for each in with_upstream(runs):
                self._users[each.folder].append(key)

    def of_run(self, name: str, key: RunKey) -> str:
        return placed(name, place(key, self._axes[key.task]))

    def of_shared(self, name: str, artifact: Artifact) -> str:
        """With the values that all the runs on this artifact have in common."""
        users = self._users[artifact.folder]
        common = [
            axis
            for axis in AXES
            if any(axis in self._axes[key.task] for key in users)
            and len({getattr(key, axis) for key in users}) == 1
        ]
        return placed(name, place(users[0], common)) if common else name
