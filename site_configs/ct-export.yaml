# CT as the PACS exported it, joined to a spreadsheet by DICOM accession number or patient id.
name: radiology
ct:
  folder: export                  # examinations at any depth, each with all its series
  table: patients.xlsx
  columns:
    patient: MRN
    accession: Accession No
    malignant: Histology
    thyroid_slices: Thyroid       # such as 57-62, counted from the lowest slice, which is 0; may be blank
  words:
    malignant: {PTC: yes, normal: no}
