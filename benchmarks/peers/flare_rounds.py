"""Rounds without training in FLARE's POC mode: a server and site processes over mutual TLS."""

from pathlib import Path

from job import JOB
from nvflare.recipe import PocEnv

if __name__ == "__main__":
    common = {
        "min_clients": JOB["sites"],
        "num_rounds": JOB["rounds"] + 1,  # a round ends when the next begins
        "train_script": str(Path(__file__).with_name("flare_rounds_site.py")),
    }
    if len(JOB["shapes"]) == 1:
        from nvflare.app_common.np.recipes.fedavg import NumpyFedAvgRecipe

        recipe = NumpyFedAvgRecipe(model=[1.0] * JOB["shapes"][0][0], **common)
    else:
        from nvflare.app_opt.pt.recipes.fedavg import FedAvgRecipe
        from nvflare.client.config import ExchangeFormat

        # In this format FLARE streams the tensors, which is its way for large models.
        model = {"class_path": "flare_weights.Weights", "args": {}}
        recipe = FedAvgRecipe(model=model, server_expected_format=ExchangeFormat.PYTORCH, **common)
        recipe.add_server_file(str(Path(__file__).with_name("flare_weights.py")))
    run = recipe.execute(PocEnv(num_clients=JOB["sites"], extra={"login_timeout": 120}))
    run.exec_env.get_job_result(run.job_id)  # the services end with the namespace
