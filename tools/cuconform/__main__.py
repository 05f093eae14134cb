import sys

from cuconform.cli import main

sys.exit(main())
