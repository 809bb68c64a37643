"""One module for each recipe, with a function `run(job, settings)`."""
