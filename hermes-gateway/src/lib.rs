//! A Hermes agent on chat channels, behind an HTTP API, in an editor and on a dashboard.
