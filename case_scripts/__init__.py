"""Cases, experiments, schedulers, the image and the command line."""
