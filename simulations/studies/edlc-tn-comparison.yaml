# EDLC-TN at its published size against the paper's four other networks, on the same regions. It needs a GPU at
# each site. timm has no Inception-v4 with squeeze-and-excitation, so that one is the plain network.
name: edlc-tn-comparison
system: edlc-tn
target: malignant
preset: paper
options:
  comparisons: [resnext50_32x4d.tv_in1k, inception_v4.tf_in1k, senet154.gluon_in1k, legacy_xception.tf_in1k]
