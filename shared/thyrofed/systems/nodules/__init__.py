"""What the ultrasound systems share that find a nodule, cut it out and combine several classifiers."""
