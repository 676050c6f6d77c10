# Benign or malignant from the whole scan area, validated at another hospital, whose images have no boxes.
# See docs/classifier.md.
name: tn5000-image
system: classifier
target: malignant
options: {input: image}
held_out: tn3k
