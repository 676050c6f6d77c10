"""DVT: thyroid cancer screening on neck and chest CT, by two transformers and secondary transfer."""
