"""`cotgate audit`: checks run on the rows of a file."""
