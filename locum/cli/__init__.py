"""The `locum` command: parse, call, print. Heavy parts load only in the command that needs them."""
