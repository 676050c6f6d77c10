# Lymph-node metastasis from the primary tumour's ultrasound image. Each image needs its scale, from DICOM or
# from a `mm_per_px` column. `--set preset=paper` gives the published networks. See docs/ptc-mas.md.
name: ptc-mas
system: ptc-mas
target: lnm
