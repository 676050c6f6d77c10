"""EDLC-TN (Wei et al. 2020): segment the nodule, then let weak classifiers judge its region."""
