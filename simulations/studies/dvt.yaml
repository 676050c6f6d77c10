# Thyroid cancer screening on neck and chest CT. Two or more sites must have marked thyroid slices.
name: dvt
system: dvt
target: malignant
preset: fast
compare: [local]
