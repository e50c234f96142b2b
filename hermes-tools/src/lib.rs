//! Execution environments, and the tools that an agent runs in them.
