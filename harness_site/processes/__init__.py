"""The parts of a running console. `harness up` runs them all; `web`, `worker` and `beat` one."""
