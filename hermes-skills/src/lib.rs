//! A library of skills that an agent reads, writes and tends.
