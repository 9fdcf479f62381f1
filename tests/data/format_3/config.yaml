n: 1
scheme: n-n
model: cvae-gan
size: tiny
base_model: null
seed: 0
max_pairs: null
precision: fp32
input:
  layout: null
  query_column: null
  response_column: null
  context_column: null
  turns_column: null
  text_column: null
  speaker_column: null
  dialogue_column: null
  separator: null
  encoding: utf-8-sig
  context_turns: 20
split:
  share: 0.05
  most_pairs: 5000
text:
  units: subwords
  vocab_size: 765
  max_tokens: 24
network:
  embedding: 32
  encoder_hidden: 16
  hidden: 48
  latent_kind: gaussian
  latent: 8
  prior_hidden: 16
  noise: 1.0
  attention: true
  tied: true
  shared: true
  dropout: 0.1
  word_dropout: 0.05
  context_dropout: 0.1
  init_range: null
  history: 0
  word_vectors: null
loss:
  adversary_weight: 0.1
  mismatched: true
  channels: 4
  free_nats: 2.0
  anneal_steps: 50
  bag_weight: 0.5
  critic_steps: 5
  critic_clip: 0.01
train:
  epochs: 67
  batch: 32
  parts: 2
  threads: 1
  learning_rate: 0.01
  base_learning_rate: 0.0003
  warmup_steps: 10
  weight_decay: 0.1
  clip: 5.0
  average: 0.99
  check_steps: 25
  check_pairs: 2000
  patience: 3
  stop: loss
decode:
  method: sample
  latent: prior
  temperature: 0.9
  min_p: 0.05
  repetition: 1.0
  guidance: 0.5
  beam: 5
  batch: 1024
generate:
  shard_pairs: 256
  chain: 10
  first: response
  turns: 1
  attempts: 5
  bold_attempts: 3
  rounds: 3
distil:
  jaccard: 0.8
  echo: 0.6
  relevance: 0.9
  looping: true
  private: true
  rare: true
