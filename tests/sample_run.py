"""The corpus and the flags of the run that the tests of whole commands share."""

from toys import toy_pairs

PAIRS = toy_pairs(400)
AWKWARD = [
    ("Is v2.4.1 out?", "Yes, since 9:30."),
    ("I don't live in the U.K.", "=SUM(A1) <pad> [red]\x1b[2J"),
    ("你吃饭了吗？", "还没有呢。"),
    ("</script><img src=x onerror=alert(1)>", "<script>alert(2)</script> {{ 7 * 7 }}"),
    ("word " * 4999 + "end", "That was long."),
]
TRAIN = AWKWARD + PAIRS[:235]
BAD = [("", "no query"), ("no response", "   "), ("a null", None)]
HELD_OUT = {"valid": PAIRS[236:270], "test": [*PAIRS[270:], TRAIN[10]]}
OPTIONS = {"n": 3, "size": "tiny", "seed": 7, **HELD_OUT}
SETTINGS = {"generate.shard_pairs": 80, "train.epochs": 15}
