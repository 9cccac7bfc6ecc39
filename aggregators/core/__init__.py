"""The path of rows from `update` to the states, and of values from the states to `compute`."""
