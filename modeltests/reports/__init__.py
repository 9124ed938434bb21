"""The reports, one module for each format: console text, Markdown, JUnit, CSV and HTML."""
