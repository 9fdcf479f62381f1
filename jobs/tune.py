"""`dialaug tune` as a Ray job, with the same flags.

ray job submit --working-dir . -- python jobs/tune.py CORPUS -o SWEEP --space tune_spaces/quick.yaml
"""

import sys

from dialaug.cli import main

if __name__ == "__main__":
    main(["tune", *sys.argv[1:]])
