# Each of the four hospitals of the UCI Heart Disease data, held out in turn.
# benchmarks/leave_one_out.py makes the sites and runs this.
name: heart-each
system: llr-rf
target: disease
options:
  features: [age, sex, {name: cp, kind: category}, trestbps, chol, fbs, {name: restecg, kind: category},
             thalach, exang, oldpeak]
  comparisons: [logistic]
held_out: each
compare: [local, pooled]
subgroups: [sex, age, cp]
