# DVT at its published size against the paper's six other networks. It needs a GPU at each site.
name: dvt-comparison
system: dvt
preset: paper
options: {comparisons: [alexnet, densenet121, googlenet, vgg16, resnet, cnn-lstm]}
