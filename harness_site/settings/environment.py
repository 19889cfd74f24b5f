"""The environment that every setting is read from, and the data folder."""

import environ

from harness_site.home import open_home

env = environ.Env()
env.prefix = "HARNESS_"

HARNESS_HOME = open_home()
