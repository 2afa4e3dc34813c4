"""`python -m skiff` is the `skiff` command."""

from skiff.cli import app

if __name__ == "__main__":
    app(prog_name="skiff")
