# The nodule study under patient-level differential privacy. See docs/privacy-measured.md.
name: tn5000-private
system: classifier
target: malignant
options: {input: nodule}
privacy: {epsilon: 8, delta: 1.0e-5}
