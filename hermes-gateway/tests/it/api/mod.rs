//! The HTTP API, driven as a tower service and over loopback.

mod access;
mod bad_input;
mod completions;
mod library;
mod outage;
mod replicas;
mod responses;
mod retries;
mod sessions;
mod support;
