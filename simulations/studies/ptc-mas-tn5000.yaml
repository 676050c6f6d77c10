# Benign or malignant from raw images, validated at a hospital that trains no stage. Neither set states its
# scale, so Method III can only keep sizes in pixels, and Method II did better on validation patients.
# See docs/ptc-mas.md.
name: ptc-mas-tn5000
system: ptc-mas
target: malignant
options: {crop: II, compare_crops: III, scale: pixels}
held_out: tn3k
