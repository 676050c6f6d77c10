# Whole images with the default recipe: federated, pooled and each site alone. benchmarks/gap.py runs it on
# even sites, under label skew and on two real hospitals. See docs/strategies.md.
name: gap
system: classifier
target: malignant
options: {input: image}
compare: [local, pooled]
