import sys

from benchlib.commands.cli import main

sys.exit(main())
