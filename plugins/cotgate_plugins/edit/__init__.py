"""Edit-based reprompting, after Deep Interaction (Zhou et al., arXiv 2607.14049)."""
