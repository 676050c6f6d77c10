# EDLC-TN on any ultrasound sites. Two or more need outlines or boxes, and two or more need labels.
name: edlc-tn
system: edlc-tn
target: malignant
preset: fast
