# A hospital with a PACS export in nested folders, and a pathology spreadsheet that names no files.
name: university-hospital
cache: /scratch/thyrofed-cache   # disposable; put it on a fast disk that only this account can read

ultrasound:
  folder: /archive/thyroid-export
  table: pathology.xlsx
  sheet: Surgery
  # A row takes the images of its examination. `join: patient` would take all of the patient's.
  join: accession
  columns:                       # our name: the spreadsheet's header
    patient: Hospital no.
    accession: US exam
    malignant: Histology
    lnm: Nodes
  words:                         # the spreadsheet's word: ours
    malignant:
      Papillary carcinoma: yes
      Follicular carcinoma: yes
      Follicular adenoma: no
      Nodular goitre: no
      NIFTP: null                # counted as not known
    lnm: {N0: no, N1a: yes, N1b: yes, NX: null}

# A patient who withdrew, and an image with a name written on the tissue.
exclude: [H204518, 2023/0412/IM0007]

policy:
  min_patients: 10
  max_epsilon: 8                 # only differentially private studies, up to this total for a patient
