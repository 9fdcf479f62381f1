"""The generator and its parts, the discriminator, and the losses that train them."""
