import sys

from tpuready.cli import main

sys.exit(main())
