"""`python -m tickwire` is the `tickwire` command."""

from tickwire.cli import main

if __name__ == "__main__":
    main()
