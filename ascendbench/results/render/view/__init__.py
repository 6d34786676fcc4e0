"""What a report says to a reader. The terminal, the page and Markdown all show this one view of it."""
