# Lymph-node metastasis in TCGA-THCA, from post-operative fields. benchmarks/llr_rf.py makes the sites.
name: tcga-thca
system: llr-rf
target: lnm
options:
  features: [age_at_diagnosis, gender, histologic_diagnosis, laterality, tumor_focality, tumor_size_width,
             extrathyroidal_extension]
compare: [pooled]
