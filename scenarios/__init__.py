"""The scenarios that ship with Locum, importable as `locum_scenarios`."""
