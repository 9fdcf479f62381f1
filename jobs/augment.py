"""`dialaug augment` as a Ray job, with the same flags.

ray job submit --working-dir . -- python jobs/augment.py /shared/corpus.jsonl -o /shared/run
"""

import sys

from dialaug.cli import main

if __name__ == "__main__":
    main(["augment", *sys.argv[1:]])
