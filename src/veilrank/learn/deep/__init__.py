"""ECA-DeepGBM. Only the files of the networks and their learner import PyTorch."""
