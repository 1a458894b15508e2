"""Planning and training: patches, augmentation, the loss, the optimiser and the one loop."""
