# A research collection whose table names each image. Paths in the table start at the table's folder.
#
#   patient,image,malignant,annotation,mm_per_px
#   P001,images/0001.jpg,1,boxes/0001.xml,0.071
#   P001,images/0002.jpg,1,masks/0002.png,
#   P002,images/0003.dcm,0,,
name: cancer-center

ultrasound:
  table: us/cases.csv
  b_mode_only: true              # also leave out Doppler images that the table lists

# A patient who is in both tables is on the same side of the split in both.
features:
  table: nodules.xlsx
  columns: {patient: id, malignant: mal}
