# A first try: two generators, each filtered in two ways. With no `trials`, every combination is tried.
space:
  loss.adversary_weight: [0.1, 0]
  distil.jaccard: [0.8, 0.5]
