# A logistic model and its four tiers of risk, under differential privacy for each training patient.
name: nodule-risk-private
system: llr-rf
target: malignant
privacy: {epsilon: 3, delta: 1.0e-5}
seed: 0
