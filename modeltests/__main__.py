"""`python -m modeltests`."""

import sys

from modeltests.cli.main import main

sys.exit(main())
