# What the transfers are worth: the risk network started from the slice finder (final), from ImageNet alone,
# and from random weights. All three score the same slices of the same patients.
name: dvt-ablation
system: dvt
options: {comparisons: [imagenet-only, no-transfer]}
