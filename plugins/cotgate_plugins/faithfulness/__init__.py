"""Does the answer depend on the reasoning shown? After Basu and Chakraborty, arXiv 2603.22816."""
