import sys

from kernelpick._cli import main

sys.exit(main())
