"""`wire`: the bytes of a round that fine-tunes ResNet-18 on TN5000, and the AUC that they buy."""

import os
import statistics
from contextlib import redirect_stdout
from io import StringIO
from unittest.mock import patch

import numpy as np

from benchmarks.table.bench import weights_home
from benchmarks.table.study import STUDY, auc_of, tn5000_sites
from thyrofed import revision
from thyrofed.masking.encoding import Scale
from thyrofed.model import load_model
from thyrofed.study import load_study
from thyrofed_client.gate import Gate
from thyrofed_server.averaging import Averaging
from thyrofed_sim.simulation import simulate

SETTINGS = ["compare=[]", "options.network=resnet18.a1_in1k", "options.pooling=global"]
SEEDS = 3


def measure(bench):
    os.environ["HF_HOME"], os.environ["XDG_CACHE_HOME"] = weights_home(), str(bench.work)
    size = (
        ["options.size=32", "training.rounds=3"] if bench.quick else ["options.size=64", "training.rounds=4"]
    )
    sites, study = tn5000_sites(bench), load_study(STUDY[0], SETTINGS + size)
    reply, moved, around = Gate.reply, Averaging.moved, Scale.around
    carried = [0]  # the bytes from the end of one round to the end of the next, validation included

    def counting_reply(gate, request):
        answer = reply(gate, request)
        carried[-1] += len(request) + len(answer)
        return answer

    def ending_a_round(*arguments):
        carried.append(0)
        return moved(*arguments)

    with (
        patch.object(Gate, "reply", counting_reply),
        patch.object(Averaging, "moved", ending_a_round),
        bench.watching("the study"),
        redirect_stdout(StringIO()),
    ):
        simulate(study, sites, bench.work / "ours")
    print("MB in each round, and then for the evaluation:", np.round(np.divide(carried, 1e6), 1).tolist())
    if bench.profile:
        return
    values = load_model(bench.work / "ours")[0].tensors["trained"].array.size
    ours_mb, plain_mb = statistics.median(carried[1:-1]) / 1e6, 2 * 4 * values * len(sites) / 1e6
    bench.report("wire", ours_mb, plain_mb, "float32 both ways", "MB a round")

    def auc(seed, name):
        with redirect_stdout(StringIO()):
            simulate(study.model_copy(update={"seed": seed}), sites, bench.work / f"{name}-{seed}")
        return auc_of(bench.work / f"{name}-{seed}")

    seeds = range(study.seed, study.seed + (1 if bench.quick else SEEDS))
    ours = [auc_of(bench.work / "ours"), *(auc(seed, "ours") for seed in seeds[1:])]
    with (
        patch.object(revision, "SMALLEST", np.inf),
        patch.object(Scale, "around", lambda *given: around(*given).model_copy(update={"bits": 32})),
    ):
        wide = [auc(seed, "wide") for seed in seeds]
    print("AUC by seed, ours and in 32 bits:", np.round([ours, wide], 3).tolist())
    unit = f"AUC, mean of {len(seeds)} seeds"
    bench.report("wire", *map(statistics.fmean, (ours, wide)), "32 bits both ways", unit, more_is_better=True)
