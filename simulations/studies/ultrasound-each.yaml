# Whole images, with each center held out in turn: TN5000's three groups of scanners, and TN3K.
# benchmarks/leave_one_out.py makes the sites and runs this.
name: ultrasound-each
system: classifier
target: malignant
options: {input: image}
held_out: each
compare: [local, pooled]
