"""The three schemes, distillation and the filters: functions from a shard of pairs to new pairs."""
