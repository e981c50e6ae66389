"""`python -m bernhf`."""

from bernhf.cli import main

if __name__ == "__main__":
    main()
