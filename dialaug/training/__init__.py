"""The one training loop. It runs alone or as one rank of a torch.distributed group."""
