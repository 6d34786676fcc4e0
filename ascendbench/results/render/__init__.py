"""A report as people and other tools read it: terminal, HTML and export formats."""
