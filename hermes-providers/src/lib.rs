//! Chat models behind one streaming trait.
