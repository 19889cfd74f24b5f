"""The services of a console. `harness up` runs them all; `web`, `worker` and `beat` one each."""
