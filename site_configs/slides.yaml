# Frozen sections, listed in a table with `patient`, `image`, `annotation` and `subtype`.
name: pathology
slides:
  table: slides/cases.xlsx
  mpp: 0.25                       # only for slides that state no resolution, or an absurd one
  groups:                         # annotation groups or classes with names of your own
    Karzinom: lesion
    Kapsel: exclusion
    Schnitt: ignore
  words:
    subtype: {Struma: NG, MTC: other TC}
