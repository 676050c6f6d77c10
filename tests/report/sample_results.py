"""Results of every shape, evaluated for real on made-up scores."""

import numpy as np

from tests.scored_sites import draw, federation, model
from thyrofed.evaluation import Candidate, evaluate, record_model, take_census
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


def in_full(count, held_out, **study):
    """With a census, subgroups and every site's own model. Site k's model gives the scores in column k."""
    rng, names = np.random.default_rng(0), [f"center-{number + 1}" for number in range(count)]
    data = {}
    for name in names:
        ease = rng.uniform(1.2, 2.4)
        separations = (*rng.uniform(0.5, ease, count), ease, ease + 0.05)
        how = {"prevalence": rng.uniform(0.2, 0.6), "shift": rng.normal(0, 0.4), "separations": separations}
        data[name] = draw(rng, int(rng.integers(100, 300)), images=2, **how)

    def cells(site, patient):
        split = ("train", "train", "validation", "test")[patient % 4]
        scanner = "" if patient == 1 else ("GE", "Canon", "Philips")[(patient % 7 + len(site)) % 3]
        return {"split": split, "scanner": scanner, "size": 0.5 + patient * 7 % 31 / 10}

    def of(sites):
        return federation({name: data[name] for name in sites}, cells=cells, subgroups=study.subgroups)

    keys = {"compare": ("local", "pooled"), "subgroups": ("scanner", "size"), "held_out": held_out} | study
    study = Study(name="sample", **keys)
    census = take_census(of(names), study)
    assessments = [census.assessment]
    for out in names if held_out == "each" else [held_out]:
        training = [name for name in names if name != out]
        columns = {"federated": count, "pooled": count + 1} | {f"local:{n}": names.index(n) for n in training}
        models = [Candidate(arm, "final", model(column, 0.45)) for arm, column in columns.items()]
        cuts = None if held_out == "each" else census.cuts
        assessments += [
            record_model(of(training), models[0].model, arm="federated", held_out=out),
            evaluate(of(training), models, cohort="internal", held_out=out, cuts=cuts),
            evaluate(of([out]), models, cohort="external", held_out=out, cuts=census.cuts),
        ]
    sites = [SiteRecord(name=n, declared_patients=of([n]).sites[n], held_out=n == held_out) for n in names]
    return Results(
        study=study, sites=sites, unit="images", synthetic=True, simulated=True, seconds=42
    ).with_assessments(assessments)
