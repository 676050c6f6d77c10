"""Results of every shape, evaluated for real on made-up scores."""

import numpy as np

from tests.scored_sites import draw, federation, model
from thyrofed.evaluation import Candidate, evaluate
from thyrofed.study import Study
from thyrofed_server.results import Results, RoundRecord, SiteRecord


def sample(sites=("bogota", "lagos", "oslo"), held_out=(), how=None, threshold=0.45, study=None, **fields):
    """One rotation for each name in `held_out`. `how` gives `draw` further arguments, by site."""
    rng, assessments, rounds = np.random.default_rng(0), [], []
    usual = {"patients": 120, "images": 2, "separations": (2.0, 1.2, 2.1)}
    data = {name: draw(rng, **usual | (how or {}).get(name, {})) for name in sites}
    for out in held_out or [None]:
        training = [name for name in sites if name != out]
        arms = ("federated", f"local:{training[0]}", "pooled")
        models = [Candidate(arm, "final", model(index, threshold)) for index, arm in enumerate(arms)]
        inside = federation({name: data[name] for name in training})
        assessments.append(evaluate(inside, models, cohort="internal", held_out=out))
        if out:
            assessments.append(
                evaluate(federation({out: data[out]}), models, cohort="external", held_out=out)
            )
        for index, arm in enumerate(arms):
            for number in range(1, 9):
                absent = training[1:2] if number in (3, 4) else []
                rounds.append(
                    RoundRecord(
                        arm=arm,
                        held_out=None if arm.startswith("local") else out,
                        stage="classifier",
                        round=number,
                        sites=[name for name in training if name not in absent],
                        absent=absent,
                        loss=0.2 + (0.5 + index / 20) / number,
                        validation=0.9 - (0.3 + index / 20) / number,
                        kept=number == 8,
                    )
                )
    fields = {
        "unit": "images",
        "synthetic": True,
        "simulated": True,
        "seconds": 42,
        "rounds": rounds,
    } | fields
    return Results(
        study=Study(name="sample", compare=("local", "pooled"), **study or {}),
        sites=[SiteRecord(name=name, declared_patients=400, held_out=name in held_out) for name in sites],
        **fields,
    ).with_assessments(assessments)
