# The whole scan area with a fine-tuned network, where tn5000-image.yaml has a frozen one. See docs/classifier.md.
name: tn5000-fine-tuned
system: classifier
target: malignant
options: {input: image, network: efficientnet_b0.ra_in1k}
training: {rounds: 8, batch_size: 12, rate: 0.002}
held_out: tn3k
