"""Whether each usual shape of reply gets the right verdict, on scripted models."""
