import sys

from nssr_jax.cli import main

sys.exit(main())
