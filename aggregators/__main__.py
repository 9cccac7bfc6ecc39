"""`python -m aggregators`."""

from aggregators.cli import main

if __name__ == "__main__":
    main()
