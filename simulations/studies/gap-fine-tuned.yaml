# A small fine-tuned network, with the batch and the rate that follow the sites. See docs/strategies.md.
name: gap-fine-tuned
system: classifier
target: malignant
options: {input: nodule, network: resnet18.a1_in1k, size: 64}
training: {rounds: 5}
