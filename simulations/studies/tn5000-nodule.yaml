# Benign or malignant, from the annotated nodule, with the default recipe. See docs/classifier.md.
name: tn5000-nodule
system: classifier
target: malignant
options: {input: nodule}
compare: [local, pooled]
