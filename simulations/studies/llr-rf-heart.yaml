# The four hospitals of the UCI Heart Disease data. benchmarks/llr_rf.py makes the sites.
name: heart
system: llr-rf
target: disease
options:
  features: [age, sex, {name: cp, kind: category}, trestbps, chol, fbs, {name: restecg, kind: category},
             thalach, exang, oldpeak]
compare: [pooled]
