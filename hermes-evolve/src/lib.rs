//! GEPA: improves a prompt or an agent's skill on evidence.
