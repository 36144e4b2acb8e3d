"""For a class: the exercises, comparisons of two runs, and checks on what is handed in."""
