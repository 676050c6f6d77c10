"""The nodule study in NVIDIA FLARE's simulator. The coordinator holds the head alone, and needs no torch."""

from pathlib import Path

from job import FOLDER, JOB
from nvflare.app_common.np.recipes.fedavg import NumpyFedAvgRecipe
from nvflare.recipe import SimEnv

if __name__ == "__main__":
    recipe = NumpyFedAvgRecipe(
        model=[0.0] * (len(JOB["feature_mean"]) + 1),
        min_clients=len(JOB["tables"]),
        num_rounds=JOB["rounds"] + 1,  # the last one only tests
        train_script=str(Path(__file__).with_name("flare_study_site.py")),
    )
    recipe.execute(SimEnv(num_clients=len(JOB["tables"]), workspace_root=str(FOLDER / "workspace")))
