"""A FLARE site that sends back what it was sent."""

import time

import nvflare.client as flare
from job import note

flare.init()
while flare.is_running():
    model = flare.receive()
    note(site=flare.get_site_name(), round=model.current_round, time=time.time())
    flare.send(
        flare.FLModel(params=model.params, metrics={"accuracy": 0}, meta={"NUM_STEPS_CURRENT_ROUND": 1})
    )
