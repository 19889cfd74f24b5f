#!/usr/bin/env python
"""The same as the `harness` command."""

from harness_site.cli import main

if __name__ == "__main__":
    main()
