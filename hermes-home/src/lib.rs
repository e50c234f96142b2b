//! Builds a Hermes agent from a home folder: config, secrets and profiles.
