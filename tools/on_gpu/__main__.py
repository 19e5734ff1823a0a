import sys

from on_gpu.cli import main

sys.exit(main(sys.argv[1:]))
