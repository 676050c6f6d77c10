"""Secure aggregation after Bonawitz et al. 2017, "Practical Secure Aggregation for Privacy-Preserving
Machine Learning": pairwise masks that cancel in the total, a self mask, and shared secrets for dropouts."""
