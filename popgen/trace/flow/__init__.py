"""Branches and loops of the model, as subgraphs."""
