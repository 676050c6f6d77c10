# For benchmarks/edlc_tn.py. TN5000's sites have biopsy labels and boxes. DDTI has outlines, and no labels here,
# since its TI-RADS grades are suspicion and not cancer. TN3K trains no stage.
name: edlc-tn-tn5000
system: edlc-tn
target: malignant
preset: fast
held_out: tn3k
