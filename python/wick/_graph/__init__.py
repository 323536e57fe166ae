"""The graph that users walk and edit. `wick.graph` has its public names."""
