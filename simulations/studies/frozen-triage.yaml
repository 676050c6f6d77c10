# Frozen sections: a U-Net's heatmap, a forest, and triage to a pathologist. See docs/frozen-triage.md.
name: frozen-sections
system: frozen-triage
preset: fast              # paper: the classic U-Net, batch 32, 512 px windows at a stride of 256; needs a GPU
# options:
#   refit_recall: 0.9     # refit the tree's cut-offs on validation slides; by default they are the paper's
# held_out: each
seed: 0
