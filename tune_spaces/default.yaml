# The three settings that Li et al. fix by hand: lambda, the latent's size and the Jaccard threshold.
# Lists, not ranges, so that trials meet on the same generator and share it.
trials: 16
space:
  loss.adversary_weight: [0, 0.1, 1]
  network.latent: [8, 32, 128]
  distil.jaccard: [0.5, 0.65, 0.8, 1]
