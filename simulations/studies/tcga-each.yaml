# Lymph-node metastasis in TCGA-THCA, from post-operative fields. Each of the five centers with 40 or more
# known node statuses is held out in turn. benchmarks/leave_one_out.py makes the sites and runs this.
name: tcga-each
system: llr-rf
target: lnm
options:
  features: [age_at_diagnosis, gender, histologic_diagnosis, laterality, tumor_focality, tumor_size_width,
             extrathyroidal_extension]
  comparisons: [logistic]
sites: [BJ, DJ, EL, EM, ET]
held_out: each
compare: [local, pooled]
subgroups: [gender, age_at_diagnosis < 55, tumor_focality]
