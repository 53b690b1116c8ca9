"""Every command, option, progress bar and table. Nothing below it prints."""

from ensembay.cli.app import main

__all__ = ["main"]
