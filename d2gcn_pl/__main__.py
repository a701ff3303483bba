import sys

from d2gcn_pl.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
