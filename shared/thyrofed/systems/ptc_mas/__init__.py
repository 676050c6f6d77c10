"""The system `ptc-mas`: a nodule detector, and three classifiers of its crops that vote."""
