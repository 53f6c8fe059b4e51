"""One module of cases for each family of ops; see tools/oracle.py."""
