//! An agent loop that uses tools, remembers and learns.
