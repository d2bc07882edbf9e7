"""The hooks and wrappers through which Strands' agents, Graphs and Swarms reach the manager."""
