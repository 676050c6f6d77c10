# Pictures sorted by hand, with no table: scans/benign/P001_1.jpg, scans/malignant/P002_1.jpg.
# An annotation saved beside a picture, such as P002_1.json, is picked up.
name: clinic

ultrasound:
  folder: scans
  # Without this, two pictures of one patient could fall on both sides of the split.
  pattern: "{patient}_*"
