# The Shengjing table of 1,232 nodules (Xi, Wang and Yang 2022). benchmarks/llr_rf.py makes the sites.
name: shengjing
system: llr-rf
target: malignant
options:
  features: [age, gender, ft3, ft4, tsh, tpo, tgab, site, echo_pattern, multifocality, size, shape, margin,
             calcification, echo_strength, blood_flow, composition, multilateral]
