"""Runs, their slices and their cases.

No database is older than this. A new one is made from the tables in `database.py`.
"""

revision = "0001"
down_revision = None
