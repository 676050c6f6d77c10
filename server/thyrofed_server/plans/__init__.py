"""The results and the report of a plan: a study that was repeated over seeds, or swept."""
