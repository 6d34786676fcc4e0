"""`python -m ascendbench`."""

import sys

from ascendbench.cli import main

sys.exit(main())
