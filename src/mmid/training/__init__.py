"""Training loop, fine-tuning and augmentation."""
