"""Models: each turns a subgraph into class probabilities."""
