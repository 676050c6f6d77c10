"""LASSO selection, a random forest and a four-tier risk score on sonographers' feature tables.

After "Diagnosis of thyroid nodules for ultrasonographic characteristics indicative of malignancy using
random forest". Every model is fitted from sums, and equals the one that the pooled rows would give.
"""
