"""The Django project: settings, routes, the `harness` command and the demo."""
