# Sonographers' characteristics: LASSO selection, a random forest and four tiers of risk. See docs/llr-rf.md.
name: nodule-risk
system: llr-rf
target: malignant
preset: fast              # paper: 100 repeats of 500 trees
# options:
#   features: [age, size, margin, calcification]     # any columns; by default the paper's fourteen
compare: [local, pooled]  # pooled exists only in simulation
seed: 0
