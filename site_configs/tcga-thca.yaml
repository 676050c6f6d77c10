# The clinical table of TCGA-THCA (TCGA Research Network), with lymph-node status as the label.
# `thyrofed split tcga-thca.yaml --out sites --by tissue_source_site` makes a site of each center.
name: tcga-thca

features:
  table: nationwidechildrens.org_clinical_patient_thca.txt
  skip_rows: 2                   # two more header rows lie below the first
  columns: {patient: bcr_patient_barcode, lnm: ajcc_nodes_pathologic_pn}
  words:
    lnm: {N0: no, N1: yes, N1a: yes, N1b: yes, NX: null}
