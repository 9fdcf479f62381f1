"""`dialaug evaluate` as a Ray job, with the same flags.

ray job submit --working-dir . -- python jobs/evaluate.py /shared/run
"""

import sys

from dialaug.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])
