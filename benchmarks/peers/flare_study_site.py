"""A site of the nodule study on FLARE's Client API. It stays alive, so its features stay in memory."""

import nodules
import numpy as np
import nvflare.client as flare
from job import JOB

flare.init()
data = nodules.prepare(int(flare.get_site_name().removeprefix("site-")) - 1)
while flare.is_running():
    model = flare.receive()
    head = model.params["numpy_key"].astype(np.float32)
    metrics = {"accuracy": -nodules.validate(head, data)}  # the name by which FLARE selects a model
    if model.current_round < JOB["rounds"]:
        head = nodules.train(head, data, model.current_round)
    else:
        nodules.test(head, data)
    weight = {"NUM_STEPS_CURRENT_ROUND": len(data["train"])}
    flare.send(flare.FLModel(params={"numpy_key": head}, metrics=metrics, meta=weight))
