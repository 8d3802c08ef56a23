"""Judges the first five promises in a simulation, from what the API server holds and what happened to the Pods.

Nothing here asks the operator's own code. What must always hold is checked after every change to any object. What must
happen within some time is checked whenever the simulation is at rest and about to move its clock.
"""

from contextlib import contextmanager

from tests.unit.operator.fake_api import NAMESPACE
from tests.unit.operator.promises.edits import Edits
from tests.unit.operator.promises.endings import Endings
from tests.unit.operator.promises.history import Change, Clock, History
from tests.unit.operator.promises.increments import Increments
from tests.unit.operator.promises.isolation import OTHER_TEAM, Isolation
from tests.unit.operator.promises.outcome import Outcome
from tests.unit.operator.promises.person_limit import PersonLimit
from tests.unit.operator.promises.personal import PersonalClusters
from tests.unit.operator.promises.quota import Quota

__all__ = ["OTHER_TEAM", "Promises"]


class Promises:
    def __init__(self, sim):
        self.sim, self.api = sim, sim.api
        self.history, self.clock = History(sim.api), Clock(sim.api)
        self.broken = {}
        """The first breach of each promise. It is recorded, because the operator would catch an exception."""
        judges = (Quota, Increments, Endings, Outcome, Isolation, Edits, PersonalClusters, PersonLimit)
        self._judges = {kind: kind(sim, self.history) for kind in judges}
        self._member_writes = False
        sim.api.on_change, sim.on_rest = self._changed, self._at_rest
        sim.on_error = lambda error: self._record(Isolation, [f"the operator raised {error!r}"])

    @contextmanager
    def writes_by_member(self):
        self._member_writes = True
        try:
            yield
        finally:
            self._member_writes = False

    def _record(self, judge, breaches):
        for breach in breaches:
            self.broken.setdefault(judge.__name__, f"at {self.api.stamp()}, version {self.api.version}: {breach}")

    def _changed(self, event, old, new):
        if new["kind"] == "Event":
            return
        by = "operator" if self.sim.reconciling else "member" if self._member_writes else "cluster"
        change = Change(old, new, removed=event == "DELETED", by=by)
        self.history.record(change)
        for kind, judge in self._judges.items():
            self._record(kind, judge.after_change(change))

    def _at_rest(self, until):
        for kind, judge in self._judges.items():
            self._record(kind, self.clock.overdue(kind, judge.waits(), until))

    def unfinished_jobs(self):
        return self._judges[Endings].unfinished_jobs()

    def check_that_jobs_have_ended(self):
        self._record(Endings, [f"the job {name} never ended" for name in self.unfinished_jobs()])

    def check_that_nothing_is_left(self):
        self._record(Quota, self._judges[Quota].leftovers(NAMESPACE))
