"""The slow, obvious federation: no gate, no masks, no journal. A reference, and a bench for systems."""

from dataclasses import replace

import numpy as np

from thyrofed.blobs import Blob
from thyrofed.federation import TooFewPatients
from thyrofed.query import SiteView, Total


class PlainFederation:
    def __init__(self, system, cases_by_site, min_patients=5):
        self.min_patients = min_patients
        self.sites = {
            name: len({case.patient for case in cases if case.split == "train"})
            for name, cases in cases_by_site.items()
        }
        self.asked = []
        self.may_hold_rows = len(cases_by_site) == 1
        rows = {
            name: [case for case in cases if case.split == "train" and system.usable(case)]
            for name, cases in cases_by_site.items()
        }
        self._views = {
            (name, group, annotated): SiteView(
                name=name,
                system=system,
                cases=[case for case in cases if group in ("all", case.split) and serves(case)],
                min_patients=min_patients,
                declared_patients=self.sites[name],
                training_cases=rows,
            )
            for name, cases in cases_by_site.items()
            for group in ("train", "validation", "test", "all")
            for annotated, serves in ((False, system.usable), (True, system.annotated))
        }

    def _able(self, query):
        self.asked.append(query)
        views = [self._views[name, query.group, query.annotated] for name in self.sites]
        return [view for view in views if len(set(view.patients)) >= self.min_patients]

    def each(self, query):
        assert query.alone
        return {view.name: np.asarray(query.answer(view), float) for view in self._able(query)}

    def sum(self, query):
        views = self._able(query)
        if len(views) < min(2, len(self.sites)):
            raise TooFewPatients(query.name)
        total = sum(np.round(np.asarray(query.answer(view), float) * 2**24) / 2**24 for view in views)
        return Total(total, tuple(view.name for view in views))

    def train(self, stage):
        weights, states, best, best_score = stage.start, {}, stage.start, -np.inf
        for number in range(stage.rounds):
            query, updates = stage.query(weights, number), []
            for view in self._able(query):
                updates.append(query.answer(replace(view, state=states.get(view.name, {}))))
                states[view.name] = updates[-1].state
            if len(updates) < min(2, len(self.sites)):
                raise TooFewPatients(query.name)
            change = np.average([u.change for u in updates], axis=0, weights=[u.weight for u in updates])
            weights, start = dict(weights), 0
            for name in stage.averaged:
                old = weights[name].array
                moved = old + change[start : start + old.size].reshape(old.shape)
                weights[name], start = Blob(moved.astype(old.dtype)), start + old.size
            score = stage.validate(weights)
            if score is None or score >= best_score:
                best, best_score = weights, best_score if score is None else score
        return best

    def progress(self, activity, done, total):
        pass
