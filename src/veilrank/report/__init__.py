"""One party's results as one offline page."""
