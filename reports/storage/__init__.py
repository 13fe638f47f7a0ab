"""Reading and writing users' files and reports."""
