"""What each model's file holds. A module here has a `SCHEMA`, and `export` and `restore` for it.

The names in a schema are the format. A model may rename anything of its own, and only these two
functions follow.
"""
