"""Records as an HTML page, JUnit XML or Markdown. See docs/comparing.md."""
